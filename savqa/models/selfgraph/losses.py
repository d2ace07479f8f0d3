"""SelfGraphVQA's self-supervised losses. Its supplement only names them, so these are our reconstruction.

In each, the first axis is the view. `p` has passed the predictor h and `z` has not; `detach` is the stop-gradient.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import SelfGraph
from savqa.hardware import float32_on_cpu
from savqa.layers import NEVER
from savqa.models.selfgraph.batch import GATBatch
from savqa.task import Loss

TERMS = {"none": (), "local": ("local",), "global": ("global",), "selfsim": ("local", "selfsim")}


class Predictor(nn.Sequential):
    """h: three layers, all but the last with batch normalisation and ReLU. Only training uses it."""

    def __init__(self, width: int) -> None:
        def hidden() -> list[nn.Module]:
            return [nn.Linear(width, width, bias=False), nn.BatchNorm1d(width, track_running_stats=False), nn.ReLU()]

        super().__init__(*hidden(), *hidden(), nn.Linear(width, width))


def global_similarity(p: Tensor, z: Tensor) -> Tensor:
    """D(p, sg(z')) for each graph. p, z: [2, graph, width]."""
    return -F.cosine_similarity(p, z.detach().flip(0), dim=-1)


def local_similarity(p: Tensor, z: Tensor, real: Tensor) -> Tensor:
    """For each node, D to its nearest node in the other view. p, z: [2, graph, node, width]; real: [2, graph, node]."""
    cosines = F.normalize(p, dim=-1) @ F.normalize(z.detach().flip(0), dim=-1).mT
    return -cosines.masked_fill(~real.flip(0)[:, :, None], NEVER).amax(-1) * real


def self_similarity(z: Tensor, real: Tensor, temperature: float) -> Tensor:
    """For each node, CE between its similarities to the others in the two views, whose slots hold the same objects."""
    z = F.normalize(z, dim=-1)
    others = real[:, :, None] & ~torch.eye(real.shape[-1], dtype=torch.bool, device=real.device)
    return cross_view_entropy((z @ z.mT / temperature).masked_fill(~others, NEVER).log_softmax(-1)) * real


def cross_view_entropy(log_p: Tensor) -> Tensor:
    """CE(sg(p'), p) over the last axis. Of the two views' predicate distributions, it is the link regulariser."""
    return -(log_p.detach().flip(0).exp() * log_p).sum(-1)


def spread(z: Tensor) -> Tensor:
    """Of [n, width] scaled to unit length: near 1 where they point every way, and 0 where they have collapsed."""
    return F.normalize(z.detach(), dim=-1).var(0, correction=0).sum().sqrt()


@float32_on_cpu()
def between_views(
    config: SelfGraph, h: Predictor, batch: GATBatch, nodes: Tensor, pooled: Tensor, links: Tensor | None
) -> dict[str, Loss]:
    """The config's losses on a batch of two views."""
    found, both, terms = {}, batch.correspondence, TERMS[config.similarity]
    if both is None or not both.node_count:
        return {}
    if "global" in terms:
        z = pooled[batch.graph[both.nodes[..., 0]]]
        found["global"] = global_similarity(h(z.flatten(0, 1)).view_as(z), z), z.shape[:2].numel()
    if "local" in terms:
        p = h(nodes)
        parts = (local_similarity(_gathered(p, x), _gathered(nodes, x), x >= 0) for x in _by_size(both.nodes))
        found["local"] = torch.stack([x.float().sum() for x in parts]), both.node_count
    if "selfsim" in terms:
        parts = (self_similarity(_gathered(nodes, x), x >= 0, config.temperature) for x in _by_size(both.matched))
        found["selfsim"] = torch.stack([x.float().sum() for x in parts]), both.matched_count
    if links is not None and batch.links is not None:
        found["link"] = cross_view_entropy(_gathered(links, batch.links)), batch.links.numel()
    return {name: Loss(config.beta * x.float().sum(), count) for name, (x, count) in found.items()}


def _by_size(slots: Tensor) -> list[Tensor]:
    """[view, question, slot] in groups of like size, since one large graph would pad all the others."""
    if slots.is_cuda or not slots.shape[1]:
        return [slots]
    sizes = (slots >= 0).sum(2).amax(0)
    group = torch.bucketize(sizes, torch.tensor([12, 24]))
    return [slots[:, group == n, : sizes[group == n].max()] for n in group.unique()]


def _gathered(x: Tensor, rows: Tensor) -> Tensor:
    """`x[rows]`, whose gradient adds up in one order whatever the threads do. Padding gets the first row."""
    return x.index_select(0, rows.flatten().clamp(min=0)).view(*rows.shape, x.shape[1])
