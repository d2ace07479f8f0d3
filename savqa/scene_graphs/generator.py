"""The scene-graph generator: names, attributes and predicates for a detector's regions."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Generator
from savqa.layers import MLP, standard
from savqa.task import Loss, Network

PAIR_WIDTH = 128
GEOMETRY = 18


@dataclass(frozen=True)
class RegionBatch:
    """The packed regions of several images. Labels are rows of the generator's own lists."""

    boxes: Tensor  # [region, 4]
    features: Tensor  # [region, width]
    names: Tensor  # [region, name]: the detector's confidence in each
    attributes: Tensor  # [region, attribute]: likewise
    ranks: Tensor  # [region]: its place among its image's, which detectors give the surest first
    pairs: Tensor  # [pair, 2]: ordered pairs of regions in one image


class ByText(nn.Module):
    """How well each label's text fits a region, as the detector has it, and as training corrects that."""

    def __init__(self, queries: Tensor, width: int) -> None:
        super().__init__()
        self.queries, self.trust = nn.Buffer(queries, persistent=False), nn.Parameter(torch.zeros(()))
        self.correction = nn.Linear(width, queries.shape[1], bias=False)
        nn.init.zeros_(self.correction.weight)

    def forward(self, x: Tensor, features: Tensor) -> Tensor:
        own = (4 * self.trust).exp() * features[:, : self.queries.shape[1]].float()
        return (own + self.correction(x)) @ self.queries.T


class Labeller(nn.Module):
    """Logits that start at the detector's label and its neighbours in meaning, and learn a correction."""

    vectors: Tensor

    def __init__(self, vectors: Tensor, width: int, queries: Tensor | None) -> None:
        super().__init__()
        self.register_buffer("vectors", F.normalize(vectors - vectors.mean(0), dim=-1), persistent=False)
        self.trust = nn.Parameter(torch.tensor([4.0, 6.0]).log())  # in the label itself, and in its neighbours
        # The correction is a direction among word vectors, so what is learned of one name carries to like ones.
        self.correction, self.bias = nn.Linear(width, vectors.shape[1]), nn.Parameter(torch.zeros(len(vectors)))
        for weights in self.correction.parameters():
            nn.init.zeros_(weights)
        self.by_text = None if queries is None else ByText(queries, width)

    def meaning(self, detected: Tensor) -> Tensor:
        return F.normalize(detected @ self.vectors, dim=-1)

    def forward(self, x: Tensor, detected: Tensor, features: Tensor) -> Tensor:
        own, near = self.trust.exp()
        if self.by_text:  # It has the detector's opinion already, on every label.
            return own / 4 * detected + self.correction(x) @ self.vectors.T + self.by_text(x, features) + 4 * self.bias
        return own * detected + (near * self.meaning(detected) + self.correction(x)) @ self.vectors.T + self.bias


class SceneGraphGenerator(Network):
    terms = ("names", "attributes", "edges")

    def __init__(
        self,
        config: Generator,
        names: Tensor,
        attributes: Tensor,
        predicates: int,
        feature_width: int,
        queries: Sequence[Tensor | None] = (None, None),
    ) -> None:
        """`names` and `attributes` are their word vectors, and `queries` the same from the detector's text encoder."""
        super().__init__()
        self.regions = nn.Linear(feature_width, config.width)
        self.labels = nn.Linear(names.shape[1] + 4, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.names = Labeller(names, config.width, queries[0])
        self.attributes = Labeller(attributes, config.width, queries[1])
        self.roles, self.geometry = nn.Linear(config.width, 2 * PAIR_WIDTH), MLP(GEOMETRY, PAIR_WIDTH, PAIR_WIDTH)
        self.predicates = nn.Linear(PAIR_WIDTH, 1 + predicates)
        with torch.no_grad():
            self.predicates.bias[0] = 8.0  # Most pairs have no edge.
        self.background = MLP(config.width + 3, PAIR_WIDTH, 1) if config.background else None

    def forward(self, batch: RegionBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Logits: [region, name], [region, attribute] and [pair, 1 + predicate], where 0 is no edge.

        With `generator.background`, a further name at the end is that of no object.
        """
        x = self._describe(batch)
        names = self.names(x, batch.names, batch.features)
        attributes = self.attributes(x, batch.attributes, batch.features)
        names = names.float()
        if self.background:
            shares = names.detach().log_softmax(1)
            signs = torch.stack([names.detach().logsumexp(1) / 5, shares.amax(1), batch.ranks.log1p() - 2], 1)
            nothing = self.background(torch.cat([x, 4 * signs], 1)).float()
            names = torch.cat([names.log_softmax(1), nothing], 1)
        return names, attributes.float(), self._relate(x, batch)

    def links(self, batch: RegionBatch) -> Tensor:
        """Log-probabilities of each pair's predicate, given that it has one: [pair, predicate]."""
        return self._relate(self._describe(batch), batch)[:, 1:].log_softmax(1)

    def _describe(self, batch: RegionBatch) -> Tensor:
        described = torch.cat([standard(self.names.meaning(batch.names)), batch.boxes], 1)
        return self.dropout(F.relu(self.regions(standard(batch.features.float())) + self.labels(described)))

    def _relate(self, x: Tensor, batch: RegionBatch) -> Tensor:
        subjects, objects = self.roles(x).chunk(2, 1)
        a, b = batch.pairs.T
        placed = self.geometry(geometry(batch.boxes[a], batch.boxes[b]))
        return self.predicates(F.relu(subjects.index_select(0, a) + objects.index_select(0, b) + placed)).float()


def geometry(a: Tensor, b: Tensor) -> Tensor:
    """How two boxes lie, [pair, 4] each: their corners, offsets, gaps, and how much of each the other covers."""
    shared = (torch.minimum(a[:, 2:], b[:, 2:]) - torch.maximum(a[:, :2], b[:, :2])).clamp(min=0).prod(1, keepdim=True)
    covered = [shared / (box[:, 2:] - box[:, :2]).prod(1, keepdim=True).clamp(min=1e-6) for box in (a, b)]
    return 4 * torch.cat([a - 0.5, b - 0.5, a - b, a - b.roll(2, 1), *covered], 1)


def label_loss(logits: Tensor, labels: Tensor) -> Loss:
    """Cross-entropy for each row of labels, [n, 2]: a row of the logits and its class. A row may have several."""
    rows, classes = labels.T
    return Loss(F.cross_entropy(logits.index_select(0, rows), classes, reduction="sum"), len(labels))


def name_loss(logits: Tensor, labels: Tensor, background: float) -> Loss:
    """With the regions that have no label, at the weight `background`."""
    loss = label_loss(logits, labels)
    if not background:
        return loss
    unnamed = torch.ones_like(logits[:, 0]).index_fill(0, labels[:, 0], 0)
    return Loss(loss.sum - background * (logits.log_softmax(1)[:, -1] * unnamed).sum(), loss.count)


def edge_loss(logits: Tensor, edges: Tensor) -> Loss:
    """The density-normalised loss of Knyazev et al.: summed over all pairs, counted over annotated edges, [n, 2]."""
    unlinked = torch.ones_like(logits[:, 0], dtype=torch.long).index_fill(0, edges[:, 0], 0)
    background = F.cross_entropy(logits, torch.zeros_like(unlinked), reduction="none")
    return Loss(label_loss(logits, edges).sum + (background * unlinked).sum(), len(edges))
