"""What a model attended to: SA-VQA's section 6.6, and SelfGraphVQA's Fig. F.2."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from savqa.config import Stream
from savqa.data.scene import SceneGraph
from savqa.errors import InputError
from savqa.models.attention import GuidedAttention
from savqa.models.sa_vqa.model import SAVQA, late_fusion
from savqa.training.inputs import Inputs
from savqa.training.loader import moved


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
def attention_map(model: Any, inputs: Inputs, answers: list[str], row: int, stream: Stream) -> AttentionMap:
    streams = inputs.config.model.streams
    if stream not in streams or stream in ("question", "selfgraph"):
        raise InputError(f"There is no attention map of {stream!r}. The run's streams: {', '.join(streams)}.")
    transformer = model.transformers[streams.index(stream)] if isinstance(model, SAVQA) else model
    last = [module for module in transformer.modules() if isinstance(module, GuidedAttention)][-1]
    seen, batch = [], moved(inputs.batch([row]), next(model.parameters()).device)
    with last.register_forward_pre_hook(lambda _, arguments: seen.append(last.weights(*arguments))):
        logits = model(batch)

    question, words = inputs.split.question(row), [inputs.lexicon.words[n] for n in inputs.tokens(row)]
    scene, regions = inputs.scene(question.image), inputs.regions.get(question.image)
    source = regions if stream == "visual" and regions else scene
    # A predicted graph's objects are the regions, under better names than the detector's.
    named = scene if stream != "visual" or (inputs.config.generated and len(scene.boxes)) else source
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


@dataclass(frozen=True)
class Steps:
    question: str
    prediction: str
    answer: str
    photo: Path | None
    scene: SceneGraph
    nodes: np.ndarray  # [instruction, node]: the attention that all nodes pay it, as a share
    edges: np.ndarray  # [instruction, edge of the scene]: the attention that passes it, the greater of both ways
    gates: np.ndarray  # [node]: its share of the pooled vector


@torch.no_grad()
def instruction_steps(model: Any, inputs: Inputs, answers: list[str], row: int) -> Steps:
    if not inputs.config.has("selfgraph"):
        raise InputError("Only SelfGraphVQA has instructions. Give a run of a selfgraph preset.")
    batch, question = inputs.batch([row]), inputs.split.question(row)
    encoded, scene = model.encode(moved(batch, next(model.parameters()).device)), inputs.scene(question.image)
    weights, count = torch.stack(encoded.attention).mean(2).float().cpu(), batch.edges.shape[1]
    sources = torch.cat([*batch.edges, torch.arange(len(scene.boxes))])
    nodes = torch.zeros(len(weights), len(scene.boxes)).index_add(1, sources, weights) / max(len(scene.boxes), 1)
    return Steps(
        question=question.text,
        prediction=answers[int(model.classify(encoded).argmax())],
        answer=", ".join(answer for answer, _ in question.answers) or "none",
        photo=inputs.store.photo(question.image),
        scene=scene,
        nodes=nodes.numpy(),
        edges=weights[:, :count].maximum(weights[:, count : 2 * count])[:, batch.predicates.owners].numpy(),
        gates=encoded.gates.float().cpu().numpy(),
    )
