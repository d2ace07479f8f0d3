"""What a model attended to: SA-VQA's section 6.6, and SelfGraphVQA's Fig. F.2."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from savqa.data.examples import Example
from savqa.data.scene import Regions, SceneGraph
from savqa.hardware import moved
from savqa.models.attention import GuidedAttention


@dataclass(frozen=True)
class Attention:
    example: Example
    stream: str
    boxes: np.ndarray  # [box, 4]: regions in the visual stream, and otherwise objects
    labels: list[str]
    weights: np.ndarray | None  # [box, word]: the attention that the word pays the box, averaged over heads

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
        return cls(example, stream, named.boxes, labels, weights)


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
