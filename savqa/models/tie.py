"""Answers that share their embedding with words and labels. Neither paper has this."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from savqa.layers import standard

SCALE = 0.5


class Words(nn.Linear):
    """Fixed word vectors, [..., their width], to tokens of variance 1."""

    def forward(self, vectors: Tensor) -> Tensor:
        return standard(super().forward(vectors))


def start_words(layer: nn.Linear, vectors: Tensor, width: int | None = None) -> None:
    """Its first `width` outputs become the main directions of `vectors`, at about one scale, and any others zero."""
    mean, covariance = vectors.mean(0), vectors.T.cov(correction=0)
    variances, directions = torch.linalg.eigh(covariance.double())
    # The mean is added since a short list leaves directions in which nothing varies.
    main = (directions / (variances + variances.mean() + 1e-9).sqrt()).T.flip(0)[: width or layer.out_features]
    layer.weight.zero_()[: len(main)] = main.float()
    layer.bias.copy_(-layer.weight @ mean)


class Tie(nn.Module):
    """Adds to an answer's logit how like it the pooled features are. So a rare name is as easy to give as any."""

    vectors: Tensor  # [answer, word width]

    def __init__(self, answers: int, word_width: int, inputs: Mapping[str, int], width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(answers, word_width))
        self.heads = nn.ModuleDict({name: nn.Linear(size, width, bias=False) for name, size in inputs.items()})

    def forward(self, head: str, features: Tensor, answers: Tensor) -> Tensor:
        """features: [question, inputs]; answers: [answer, width], the model's embedding of `vectors`."""
        return self.heads[head](features) * (SCALE * answers.shape[1] ** -0.5) @ answers.T

    def start_at(self, vectors: Tensor) -> None:
        """Each head starts by passing on what it is given."""
        self.vectors.copy_(standard(vectors))
        for weight in self.heads.parameters():
            width, inputs = weight.shape
            weight.copy_(torch.eye(width).repeat(1, -(-inputs // width))[:, :inputs] * (width / inputs) ** 0.5)
