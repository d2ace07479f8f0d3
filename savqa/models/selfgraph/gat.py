"""One layer of SelfGraphVQA's graph encoder: graph attention (Velickovic et al.) that an instruction steers."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.layers import standard
from savqa.models.selfgraph.batch import Bag, GATBatch

SLOPE = 0.2  # of the leaky ReLU


def softmax_within(logits: Tensor, group: Tensor, groups: int) -> Tensor:
    """A softmax over the rows of each group. logits: [row, head]; group: [row]."""
    zeros = logits.new_zeros(groups, logits.shape[1])
    largest = zeros.scatter_reduce(0, group[:, None].expand_as(logits), logits.detach(), "amax", include_self=False)
    odds = (logits - largest.index_select(0, group)).exp()
    return odds / zeros.to(odds.dtype).index_add(0, group, odds).index_select(0, group)


@dataclass(frozen=True)
class Arrows:
    """Messages go along each edge, against it, and from each node to itself.

    A graph has many arrows and few kinds of them. Nothing here is as large as [arrow, width], which halves the time.
    """

    source: Tensor  # [arrow]
    target: Tensor  # [arrow]
    kinds: Tensor  # [kind, width]: a predicate in one direction and in one graph
    graph: Tensor  # [kind]
    made_of: Bag  # each arrow as a mean of kinds
    by_target: Tensor  # [arrow]: their order by target
    starts: Tensor  # [node]: where in that order its own begin

    @classmethod
    def of(cls, batch: GATBatch, edges: Bag, along: Tensor, against: Tensor, itself: Tensor) -> "Arrows":
        """`edges` are means of the rows of `along` and of `against`, both [row, width]."""
        nodes, count, rows = torch.arange(len(batch.graph), device=along.device), batch.edges.shape[1], len(along)
        source, target = torch.cat([batch.edges, batch.edges.flip(0), nodes.expand(2, -1)], 1)
        owners = torch.cat([edges.owners, count + edges.owners, 2 * count + nodes])
        row = torch.cat([edges.labels, rows + edges.labels, torch.full_like(nodes, 2 * rows)])
        vectors = torch.cat([along, against, itself[None]])
        distinct, kind = (batch.graph[source[owners]] * len(vectors) + row).unique(return_inverse=True)
        made_of = Bag(owners, kind, torch.cat([edges.weights, edges.weights, itself.new_ones(len(nodes))]))
        kinds, (targets, order) = vectors.index_select(0, distinct % len(vectors)), target.sort(stable=True)
        return cls(source, target, kinds, distinct // len(vectors), made_of, order, torch.searchsorted(targets, nodes))

    def mean(self, x: Tensor) -> Tensor:
        """[kind, head] to [arrow, head]."""
        bag = self.made_of
        weighted = x.index_select(0, bag.labels) * bag.weights[:, None]
        return x.new_zeros(len(self.source), x.shape[1]).index_add(0, bag.owners, weighted)

    def deliver(self, x: Tensor, attention: Tensor) -> Tensor:
        """What each node hears of x, [node, head, dim], by the arrows' `attention`, [arrow, head]: [node, width]."""
        source, weights = self.source[self.by_target], attention.index_select(0, self.by_target).to(x.dtype)
        heads = zip(x.unbind(1), weights.unbind(1), strict=True)
        return torch.cat(
            [F.embedding_bag(source, h, self.starts, mode="sum", per_sample_weights=w) for h, w in heads], 1
        )


class GAT(nn.Module):
    """Each node attends to the arrows that end at it. With `root` it also passes on its own state."""

    def __init__(self, width: int, heads: int, root: bool) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.att_src, self.att_dst, self.att_edge = (
            nn.Parameter(torch.empty(1, heads, self.head_width)) for _ in range(3)
        )
        self.bias = nn.Parameter(torch.zeros(width))
        self.lin, self.lin_edge = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.res = nn.Linear(width, width, bias=False) if root else None
        matrices = [layer.weight for layer in (self.lin, self.lin_edge, self.res) if layer]
        for weight in (*matrices, self.att_src[0], self.att_dst[0], self.att_edge[0]):
            nn.init.xavier_uniform_(weight)

    def forward(self, x: Tensor, arrows: Arrows, kinds: Tensor) -> tuple[Tensor, Tensor]:
        """x: [node, width]; kinds: [kind, width]. Returns the new x, and the attention, [arrow, head]."""
        h, e = (y.unflatten(1, (self.heads, self.head_width)) for y in (self.lin(x), self.lin_edge(kinds)))
        logits = (
            (h * self.att_src).sum(-1).index_select(0, arrows.source)
            + (h * self.att_dst).sum(-1).index_select(0, arrows.target)
            + arrows.mean((e * self.att_edge).sum(-1))
        )
        attention = softmax_within(F.leaky_relu(logits, SLOPE), arrows.target, len(x))
        heard = arrows.deliver(h.float(), attention) + self.bias
        return heard if self.res is None else heard + self.res(x), attention


class InstructedGAT(nn.Module):
    """One execution step. The instruction scales nodes and edges: merely joined on, it would cancel in the softmax."""

    def __init__(self, width: int, heads: int, root: bool) -> None:
        super().__init__()
        self.steer = nn.Linear(width, 3 * width)
        self.gat = GAT(width, heads, root)

    def forward(self, x: Tensor, arrows: Arrows, instruction: Tensor, graph: Tensor) -> tuple[Tensor, Tensor]:
        """x: [node, width]; instruction: [graph, width]; graph: [node]."""
        scale, shift, edge_scale = self.steer(instruction).chunk(3, 1)
        nodes = standard(x) * (1 + scale).index_select(0, graph) + shift.index_select(0, graph)
        heard, attention = self.gat(nodes, arrows, arrows.kinds * (1 + edge_scale).index_select(0, arrows.graph))
        return x + F.elu(heard), attention
