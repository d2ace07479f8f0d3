"""A training's files: its state, its best weights and its curves. Nothing in them is pickled."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from savqa.files import read_rows, replacing
from savqa.task import STATE, WEIGHTS, Network, fill, open_tensors, read_tensors, write_tensors

METRICS = "metrics.jsonl"


@dataclass
class Progress:
    step: int = 0
    epochs: int = 0  # finished
    seconds: float = 0.0
    best: float | None = None  # held-out score
    best_step: int = 0


def save(folder: Path, model: Network, optimiser: Optimizer, progress: Progress) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for n, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{n}/{name}": value for name, value in state.items()}
    write_tensors(folder / STATE, tensors, progress=json.dumps(asdict(progress)))
    _keep_best(folder, model, progress)


def restore(folder: Path, model: Network, optimiser: Optimizer) -> Progress | None:
    if not (folder / STATE).exists():
        return None
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in read_tensors(folder / STATE).items():
        owner, name = key.split("/", 1)
        parts[owner][name.removeprefix("kept.")] = value  # Format 1 had that before some names.
    fill(model, parts.pop("model"), folder)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(n): state for n, state in parts.items()}})
    return read_progress(folder)


def read_progress(folder: Path) -> Progress:
    if not (folder / STATE).exists():
        return Progress()
    with open_tensors(folder / STATE) as file:
        return Progress(**json.loads(file.metadata()["progress"]))


def repair(folder: Path, model: Network, progress: Progress | None) -> None:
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


def _keep_best(folder: Path, model: Network, progress: Progress) -> None:
    if progress.best_step == progress.step:
        write_tensors(folder / WEIGHTS, model.weights())
