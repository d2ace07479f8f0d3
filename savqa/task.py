"""What the loop needs to know of a network and its data, and the weights that it leaves."""

import math
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from savqa.config import Config, Schedule
from savqa.exceptions import InputError
from savqa.files import replacing

WEIGHTS, STATE = "model.safetensors", "checkpoint.safetensors"
Tally = dict[str, tuple[Any, float]]  # hits, and out of how many


@dataclass(frozen=True)
class Loss:
    """A mean not yet taken, so that workers with unequal counts can take it together."""

    sum: Tensor
    count: int


class Network(nn.Module):
    terms: Sequence[str] = ()  # its losses, which are added up
    gauges: Sequence[str] = ()  # what comes with them, only to be logged
    without_muon: tuple[str, ...] = ()  # the layers that Adam trains. On those that give logits, Muon did worse.
    training_only: tuple[str, ...] = ()  # the layers that a finished run leaves out
    slow_to_batch = False  # whether making its batches is worth a core of its own even where the CPU trains

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def weights(self) -> dict[str, Tensor]:
        return {name: value for name, value in self.state_dict().items() if not name.startswith(self.training_only)}

    def trained(self, folder: Path, device: torch.device) -> Self:
        """With the best weights of the training in `folder`, ready to predict."""
        fill(self, read_tensors(folder / WEIGHTS), folder)
        return self.to(device).eval()


class Task(ABC):
    """A network and its data. Rows are numbers; what they stand for is the task's business."""

    config: Config
    schedule: Schedule
    training: np.ndarray
    held_out: np.ndarray
    chooses: bool  # whether enough is held out to choose a checkpoint; if not, the last is kept
    keeps_last = False  # even where it could choose
    headline = "accuracy"  # the held-out score that progress lines show
    starts_trained = False  # Such a network may be best as it starts, so it is scored before its first step.
    unripe = 0  # first epochs, whose checkpoints give way to any later one
    until: int | None = None  # the epoch after which to pause; a search goes on from there or not

    @abstractmethod
    def model(self) -> Network: ...

    @abstractmethod
    def load(self, model: Any, rows: np.ndarray, step: int) -> Any:
        """A batch to train on. It is made on the CPU, perhaps ahead of time in another process."""

    @abstractmethod
    def losses(self, model: Any, batch: Any) -> dict[str, Loss]: ...

    def show(self, model: Any, rows: np.ndarray) -> Any:
        """Like `load`, a batch to tally."""
        return rows

    @abstractmethod
    def tally(self, model: Any, batch: Any) -> Tally: ...

    def sizes(self, rows: np.ndarray) -> np.ndarray:
        """Numbers that are larger for the rows that take longer."""
        return np.zeros(len(rows))

    def replays(self, model: Any, workers: int) -> bool:
        """Whether its batches will have so few shapes that a GPU can replay its steps."""
        return False

    @property
    def epoch_size(self) -> int:
        return len(self.training)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.epoch_size / self.schedule.batch)

    def epoch(self, n: int) -> np.ndarray:
        """The rows of an epoch, `epoch_size` of them in any order."""
        return self.training

    def merit(self, scores: dict[str, float]) -> float:
        """The held-out figure that chooses the checkpoint."""
        return scores.get(self.headline, 0.0)


Fit = Callable[[Task, Path], None]  # trains a task in a folder, here or on Ray
Pretrain = Callable[[Mapping[Path, Task]], None]  # trains several, which keep their scores and no optimiser state


def add(tallies: Iterable[Tally]) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for name, (hits, count) in tally.items():
            before = total.get(name, (0, 0))
            total[name] = (before[0] + float(hits), before[1] + float(count))
    return total


def fill(network: nn.Module, tensors: Mapping[str, Tensor], folder: Path) -> None:
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"The weights in {folder} were trained with other code than the model's: {cause}") from None


def write_tensors(path: Path, tensors: Mapping[str, Tensor], **metadata: str) -> None:
    tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
    users = Counter(value.untyped_storage().data_ptr() for value in tensors.values())  # safetensors refuses tied ones.
    tensors |= {name: x.clone() for name, x in tensors.items() if users[x.untyped_storage().data_ptr()] > 1}
    with replacing(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # what the user's umask gives, where safetensors would give 0600
        try:
            save_file(tensors, partial, metadata | {"checksum": _checksum(tensors)})
        except SafetensorError as error:  # It has an OSError's number only in its text.
            if number := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(number[1]), os.strerror(int(number[1]))) from None
            raise
        partial.chmod(mode)


def open_tensors(path: Path) -> Any:
    try:
        return safe_open(path, "pt")
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Copy it again, or train anew.") from None


def read_tensors(path: Path) -> dict[str, Tensor]:
    with open_tensors(path) as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
        expected = (file.metadata() or {}).get("checksum")
    # Format 1 has no checksum, but no training ends at nothing but zeros.
    if not (expected == _checksum(tensors) if expected else any(value.any() for value in tensors.values())):
        raise InputError(f"{path} is damaged: its values are not those that were saved. Copy it again, or train anew.")
    return tensors


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    total = 0
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, total)
    return str(total)
