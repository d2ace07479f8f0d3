"""What a model attended to: SA-VQA's section 6.6, and SelfGraphVQA's Fig. F.2."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from savqa.data import english
from savqa.data.examples import Example
from savqa.data.scene import Regions, SceneGraph, suppress
from savqa.hardware import moved
from savqa.models.attention import GuidedAttention

MOST_NAMESAKES = 3


@dataclass(frozen=True)
class Attention:
    example: Example
    stream: str
    boxes: np.ndarray  # [box, 4]: regions in the visual stream, and otherwise objects
    labels: list[str]
    weights: np.ndarray | None  # [box, word]: the attention that the word pays the box, averaged over heads
    named: Sequence[int] = ()  # the boxes that the question names

    @classmethod
    def of(
        cls,
        example: Example,
        stream: str = "",
        weights: np.ndarray | None = None,
        named: SceneGraph | Regions | None = None,
    ) -> "Attention":
        """`weights`, [token, token], begin with the boxes of `named`, by default the scene, and end with the words."""
        named = named or example.scene
        candidates = enumerate(zip(named.names, named.confidences, strict=True))
        labels = [f"{n} {named.words[ids[sure.argmax()]]}" if len(ids) else str(n) for n, (ids, sure) in candidates]
        if weights is not None:
            weights = weights[-len(example.tokens) :, : len(named.boxes)].T
        found = mentioned(example, named)
        for n, name in found.items():  # It may be named by one of its less likely names.
            labels[n] += "" if labels[n] == f"{n} {name}" else f" or {name}"
        return cls(example, stream, named.boxes, labels, weights, list(found))


def mentioned(example: Example, objects: SceneGraph | Regions) -> dict[int, str]:
    """For each word of the question, the objects that are likeliest to have it as a name, with that name."""
    keys = np.array([english.key(objects.words[n]) for n in objects.names.ravel()], str).reshape(objects.names.shape)
    found = []
    for key in dict.fromkeys(map(english.key, example.words)):
        sure = objects.confidences * (keys == key)
        if best := sure.max(initial=0):
            rivals = suppress(objects.boxes, sure.max(1), MOST_NAMESAKES, 0.4)
            rivals = [n for n in rivals if sure[n].max() >= best / 2]
            found += [(place, n, objects.words[objects.names[n, sure[n].argmax()]]) for place, n in enumerate(rivals)]
    return {n: name for _, n, name in sorted(found, key=lambda row: row[0])}


@dataclass(frozen=True)
class Steps:
    example: Example
    nodes: np.ndarray  # [instruction, node]: the attention that all nodes pay it, as a share
    edges: np.ndarray  # [instruction, edge of the scene]: the attention that passes it, the greater of both ways
    gates: np.ndarray  # [node]: its share of the pooled vector


@torch.no_grad()
def last_attention(model: nn.Module, within: nn.Module, batch: object) -> np.ndarray:
    """[token, token]: the weights of the last block `within` the model, for a batch of one, averaged over heads."""
    last, seen = [module for module in within.modules() if isinstance(module, GuidedAttention)][-1], []
    with last.register_forward_pre_hook(lambda _, arguments: seen.append(last.weights(*arguments))):
        model(moved(batch, next(model.parameters()).device))
    return seen[0].mean(0).cpu().numpy()
