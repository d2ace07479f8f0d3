"""Small pieces that several networks share."""

from dataclasses import dataclass
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

NEVER = -1e4  # a logit that gets no share, and unlike -inf makes no NaN
QUESTION_POSITIONS = 64  # learned for a question's words; later ones share the last


@dataclass(frozen=True)
class Loss:
    """A mean not yet taken, so that workers with unequal counts can take it together."""

    sum: Tensor
    count: int


class MLP(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float = 0.0, bend: Any = nn.ReLU) -> None:
        super().__init__(nn.Linear(inputs, hidden), bend(inplace=True), nn.Dropout(dropout), nn.Linear(hidden, outputs))


def standard(x: Tensor) -> Tensor:
    """Each row at mean 0 and variance 1: word vectors and region features come at any scale."""
    return F.layer_norm(x, x.shape[-1:])
