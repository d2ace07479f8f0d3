"""A training's files: its state, its best weights and its curves. Nothing in them is pickled."""

import json
import os
import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from savqa.errors import InputError
from savqa.files import read_rows, replacing

STATE, WEIGHTS, METRICS = "checkpoint.safetensors", "model.safetensors", "metrics.jsonl"
Network = TypeVar("Network", bound=nn.Module)


@dataclass
class Progress:
    step: int = 0
    epochs: int = 0  # finished
    seconds: float = 0.0
    best: float | None = None  # held-out score
    best_step: int = 0


def save(folder: Path, model: nn.Module, optimiser: Optimizer, progress: Progress) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for n, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{n}/{name}": value for name, value in state.items()}
    _write(folder / STATE, tensors, {"progress": json.dumps(asdict(progress))})
    _keep_best(folder, model, progress)


def restore(folder: Path, model: nn.Module, optimiser: Optimizer) -> Progress | None:
    if not (folder / STATE).exists():
        return None
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in _read(folder / STATE).items():
        owner, name = key.split("/", 1)
        parts[owner][name] = value
    model.load_state_dict(parts.pop("model"))
    optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(n): state for n, state in parts.items()}})
    return read_progress(folder)


def read_progress(folder: Path) -> Progress:
    if not (folder / STATE).exists():
        return Progress()
    with _open(folder / STATE) as file:
        return Progress(**json.loads(file.metadata()["progress"]))


def repair(folder: Path, model: nn.Module, progress: Progress | None) -> None:
    """Brings the curves and the best weights in line with the state, wherever a kill fell between their writes."""
    for unfinished in (*folder.glob(".*.safetensors.*.partial"), *folder.glob(".tmp*")):  # ours, and safetensors' own
        unfinished.unlink()
    rows = [row for row in read_rows(folder / METRICS) if progress and row["step"] <= progress.step]
    with replacing(folder / METRICS) as partial:
        partial.write_text("".join(json.dumps(row) + "\n" for row in rows))
    if progress:
        _keep_best(folder, model, progress)


def record(folder: Path, row: dict[str, Any]) -> None:
    with (folder / METRICS).open("a") as file:
        file.write(json.dumps(row) + "\n")


def read_weights(folder: Path) -> dict[str, Tensor]:
    return _read(folder / WEIGHTS)


def load(folder: Path, model: Network, device: torch.device) -> Network:
    """`model` with the best weights of the training in `folder`, ready to predict."""
    model.load_state_dict(read_weights(folder))
    return model.to(device).eval()


def _keep_best(folder: Path, model: nn.Module, progress: Progress) -> None:
    if progress.best_step == progress.step:
        _write(folder / WEIGHTS, getattr(model, "kept", model).state_dict())  # less what only training needs


def _write(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as partial:
        try:
            save_file({name: value.contiguous() for name, value in tensors.items()}, partial, metadata)
        except SafetensorError as error:  # It has an OSError's number only in its text.
            if number := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(number[1]), os.strerror(int(number[1]))) from None
            raise


def _open(path: Path) -> Any:
    try:
        return safe_open(path, "pt")
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged ({error}). Copy it again, or train anew.") from None


def _read(path: Path) -> dict[str, Tensor]:
    with _open(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
