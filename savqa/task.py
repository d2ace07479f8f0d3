"""What the loop needs to know of a model and its data."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from savqa.config import Config, Schedule
from savqa.layers import Loss

Tally = dict[str, tuple[Any, float]]  # hits, and out of how many


class Task(ABC):
    """A model and its data. Examples are numbers; what they stand for is the task's business."""

    config: Config
    schedule: Schedule
    terms: Sequence[str]  # the losses, which are added up
    gauges: Sequence[str] = ()  # what `losses` also returns, only to be logged
    training: np.ndarray
    held_out: np.ndarray
    headline = "accuracy"  # the held-out score that progress lines show
    starts_trained = False  # Such a model may be best as it starts, so it is scored before its first step.
    until: int | None = None  # the epoch after which to pause; a search goes on from there or not

    @abstractmethod
    def model(self) -> nn.Module: ...

    @abstractmethod
    def load(self, examples: np.ndarray, step: int) -> Any:
        """A batch to train on. It is made on the CPU, perhaps ahead of time in another process."""

    @abstractmethod
    def losses(self, model: Any, batch: Any) -> dict[str, Loss]: ...

    def show(self, examples: np.ndarray) -> Any:
        """Like `load`, a batch to tally."""
        return examples

    @abstractmethod
    def tally(self, model: Any, batch: Any) -> Tally: ...

    def sizes(self, examples: np.ndarray) -> np.ndarray:
        """Numbers that are larger for the examples that take longer."""
        return np.zeros(len(examples))

    def place(self, device: torch.device, workers: int) -> bool:
        """Tells the task where it runs. Returns whether its batches then have few enough shapes to replay steps."""
        return False

    @property
    def slow_to_load(self) -> bool:
        """Whether making batches is worth a core of its own even where the CPU trains."""
        return False

    @property
    def epoch_size(self) -> int:
        return len(self.training)

    def epoch(self, n: int) -> np.ndarray:
        """The examples of an epoch, `epoch_size` of them in any order."""
        return self.training

    def merit(self, scores: dict[str, float]) -> float:
        """The held-out figure that chooses the checkpoint."""
        return scores.get(self.headline, 0.0)


def add(tallies: Iterable[Tally]) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for name, (hits, count) in tally.items():
            before = total.get(name, (0, 0))
            total[name] = (before[0] + float(hits), before[1] + float(count))
    return total
