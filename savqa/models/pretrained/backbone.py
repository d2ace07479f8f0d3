"""What a photo stream's backbone is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor, nn

from savqa.config import Photo
from savqa.source import own_code


@dataclass(frozen=True)
class Asked:
    """Questions about encoded photos. Those of one photo are together, in the order of `states`."""

    states: Tensor  # [photo, token, width]
    counts: list[int]  # of each photo's questions
    questions: list[str]


class Backbone(nn.Module):
    """A pretrained network that answers in words. Its parameters are what adapts to the training questions.

    A run stores those alone, so the pretrained weights are kept outside them.
    """

    knows: Sequence[str] = ()  # the public collections whose photos it has trained on

    def __init__(self, settings: Photo) -> None:
        super().__init__()
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def identity(self) -> Any:
        """All that decides `encode`, as JSON holds it."""
        return [own_code(type(self)), self.settings.backbone, self.settings.pixels]

    def encode(self, photos: Sequence[Image]) -> Tensor:
        """[photo, token, width]. It is cached, so no parameter may take part in it."""
        raise NotImplementedError

    def likelihoods(self, asked: Asked, answers: Sequence[Sequence[str]]) -> Tensor:
        """The log-probability of each of each question's answers, in one row. Training raises it."""
        raise NotImplementedError

    def answer(self, asked: Asked, listed: Sequence[str]) -> tuple[Tensor, list[str]]:
        """Log-probabilities, [question, answer], of `listed` and then of any further answers, which it returns too."""
        return self.likelihoods(asked, [listed] * len(asked.questions)).view(-1, len(listed)), []
