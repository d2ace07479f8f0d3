"""Section 4.1.1: SuperNode selection weighs a region's K candidate names."""

import torch
import torch.nn.functional as F
from torch import Tensor

from savqa.config import SNS
from savqa.layers import MLP, standard
from savqa.task import Loss, Network


class SuperNodeSelection(Network):
    """Puts names (f) and regions (v) in one space."""

    terms = ("mil", "contrastive", "distance")
    vectors: Tensor

    def __init__(self, config: SNS, vectors: Tensor, feature_width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors, persistent=False)
        self.words = MLP(vectors.shape[1], config.width, config.width)
        self.regions = MLP(feature_width, config.width, config.width, config.dropout)

    def forward(self, names: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """names: [region, n], rows of `vectors`. Returns f, [region, n, width], and v, [region, width]."""
        distinct, place = names.unique(return_inverse=True)
        # Unit length, or shrinking every f would be the cheapest way to meet the distance term.
        f = F.normalize(self.words(standard(self.vectors[distinct])).float(), dim=-1)
        return F.embedding(place, f), self.regions(standard(features)).float()


def affinity(f: Tensor, v: Tensor) -> Tensor:
    return (f * v[:, None]).sum(-1)


def supernode(f: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 1. f: [region, K, width]; v: [region, width]. Returns the weights w and the SuperNodes f_SNS."""
    weights = affinity(f, v).softmax(-1)
    return weights, (weights[..., None] * f).sum(1)


def sns_losses(candidates: Tensor, negatives: Tensor, truth: Tensor, v: Tensor, is_true: Tensor) -> dict[str, Loss]:
    """Eq. 2. candidates, negatives: [region, n, width]; truth, v: [region, width]; is_true: [region, K]."""
    inside, outside = affinity(candidates, v), affinity(negatives, v)
    mil = torch.cat([inside, outside], 1).logsumexp(1) - inside.logsumexp(1)
    contrastive = -inside.log_softmax(1)[is_true]  # only where the true name is a candidate
    distance = (truth - supernode(candidates, v)[1]).norm(dim=-1)
    terms = {"mil": mil, "contrastive": contrastive, "distance": distance}
    return {name: Loss(term.sum(), len(term)) for name, term in terms.items()}
