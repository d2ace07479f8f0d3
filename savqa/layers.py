"""Small pieces that several networks share."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from savqa.config import Model

NEVER = -1e4  # a logit that gets no share, and unlike -inf makes no NaN
QUESTION_POSITIONS = 64  # learned for a question's words; later ones share the last


class MLP(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float = 0.0, bend: Any = nn.ReLU) -> None:
        super().__init__(nn.Linear(inputs, hidden), bend(inplace=True), nn.Dropout(dropout), nn.Linear(hidden, outputs))


def standard(x: Tensor) -> Tensor:
    """Each row at mean 0 and variance 1: word vectors and region features come at any scale."""
    return F.layer_norm(x, x.shape[-1:])


def answer_head(inputs: int, answers: int, config: Model, bend: Any = nn.ReLU) -> nn.Module:
    """SA-VQA's head (5.4) and SelfGraphVQA's classifier (C.1): pooled features, [question, inputs], to logits."""
    return MLP(inputs, config.width, answers, config.dropout, bend)
