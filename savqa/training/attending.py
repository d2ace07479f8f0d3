"""Section 6.6: what the last encoder block attended to."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from savqa.config import Stream
from savqa.errors import InputError
from savqa.models.aligned import AlignedVQA
from savqa.models.attention import GuidedAttention
from savqa.models.savqa import SAVQA, late_fusion
from savqa.training.inputs import Inputs


@dataclass(frozen=True)
class AttentionMap:
    question: str
    prediction: str
    answer: str
    stream: Stream
    photo: Path | None
    boxes: np.ndarray  # [box, 4]: regions in the visual stream, objects in the semantic one
    labels: list[str]
    words: list[str]
    weights: np.ndarray  # [box, word]: the attention that the word pays the box, averaged over heads


@torch.no_grad()
def attention_map(
    model: SAVQA | AlignedVQA, inputs: Inputs, answers: list[str], row: int, stream: Stream
) -> AttentionMap:
    if stream not in model.config.streams or stream == "question":
        raise InputError(
            f"There is no attention map of {stream!r}. The run's streams: {', '.join(model.config.streams)}."
        )
    transformer = model.transformers[model.config.streams.index(stream)] if isinstance(model, SAVQA) else model
    last = [module for module in transformer.modules() if isinstance(module, GuidedAttention)][-1]
    seen, batch = [], inputs.batch([row], next(model.parameters()).device)
    with last.register_forward_pre_hook(lambda _, arguments: seen.append(last.weights(*arguments))):
        logits = model(batch)

    question, words = inputs.split.question(row), [inputs.lexicon.words[n] for n in inputs.split.tokens[row]]
    scene, regions = inputs.scene(question.image), inputs.store.regions.get(question.image)
    source = regions if stream == "visual" and regions else scene
    # A predicted graph's objects are the regions, under better names than the detector's.
    named = scene if stream != "visual" or (inputs.config.graphs == "predicted" and len(scene.boxes)) else source
    heaviest = np.take_along_axis(named.names, named.confidences.argmax(1)[:, None], 1)[:, 0]
    return AttentionMap(
        question=question.text,
        prediction=[*answers, *batch.extra][int(late_fusion(logits).argmax())],
        answer=", ".join(answer for answer, _ in question.answers) or "none",
        stream=stream,
        photo=inputs.store.photo(question.image),
        boxes=source.boxes,
        labels=[f"{n} {named.words[name]}" for n, name in enumerate(heaviest)],
        words=words,
        weights=seen[0].mean(0)[-len(words) :, : len(source.boxes)].T.cpu().numpy(),
    )
