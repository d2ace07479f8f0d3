"""The one loop. It trains every model, in one process or as each worker of a team."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from savqa.config import Config, Schedule
from savqa.errors import InputError
from savqa.hardware import autocast
from savqa.models.layers import Loss
from savqa.training import checkpoint
from savqa.training.checkpoint import Progress
from savqa.training.optimiser import make_optimiser
from savqa.training.team import Team

Tally = dict[str, tuple[float, float]]  # hits, and out of how many
LOG_STEPS = 50
SAVE_SECONDS = 120


class Task(ABC):
    """A model and its data. Examples are numbers; what they stand for is the task's business."""

    config: Config
    schedule: Schedule
    terms: Sequence[str]  # the losses, which are added up
    training: np.ndarray
    held_out: np.ndarray
    headline = "accuracy"  # the held-out score that progress lines show

    @abstractmethod
    def model(self) -> nn.Module: ...

    @abstractmethod
    def losses(self, model: Any, examples: np.ndarray, step: int, device: torch.device) -> dict[str, Loss]: ...

    @abstractmethod
    def tally(self, model: Any, examples: np.ndarray, device: torch.device) -> Tally: ...

    @property
    def epoch_size(self) -> int:
        return len(self.training)

    def epoch(self, n: int) -> np.ndarray:
        """The examples of an epoch, `epoch_size` of them in any order."""
        return self.training

    def merit(self, scores: dict[str, float]) -> float:
        """The held-out figure that chooses the checkpoint."""
        return scores.get(self.headline, 0.0)


Fit = Callable[[Task, Path], None]


def fit(task: Task, folder: Path, device: torch.device, team: Team | None = None) -> None:
    """Trains in `folder`, going on from the checkpoint there if it has one."""
    team, schedule = team or Team(), task.schedule
    steps_per_epoch = math.ceil(task.epoch_size / schedule.batch)
    steps = schedule.epochs * steps_per_epoch
    torch.manual_seed(task.config.seed)
    model = task.model().to(device)
    team.align(model)
    optimiser = make_optimiser(model, schedule)
    restored = checkpoint.restore(folder, model, optimiser)
    progress = restored or Progress()
    team.gather(None)  # Every worker has read the checkpoint before the first may replace it.
    if team.rank == 0:
        checkpoint.repair(folder, model, restored)
    began, saved = time.monotonic() - progress.seconds, time.monotonic()

    def report(row: dict[str, float], validate: bool) -> None:
        nonlocal saved
        if validate:
            scores = measure(task, model, task.held_out, device, team)
            row |= {f"held_out/{name}": value for name, value in scores.items()}
            progress.epochs = progress.step // steps_per_epoch
            if progress.best is None or task.merit(scores) >= progress.best:
                progress.best, progress.best_step = task.merit(scores), progress.step
        progress.seconds = time.monotonic() - began
        if team.rank == 0:
            clock = {"step": progress.step, "epoch": progress.step / steps_per_epoch, "seconds": progress.seconds}
            checkpoint.record(folder, clock | row)
            if validate or time.monotonic() - saved > SAVE_SECONDS:
                checkpoint.save(folder, model, optimiser, progress)
                saved = time.monotonic()

    if not restored:
        report({}, validate=True)  # A model that starts from a detector's labels may be best as it starts.
    totals = torch.zeros(2, len(task.terms), device=device)
    for examples in batches(task, progress.step, steps):
        rate = learning_rate(schedule, progress.step, steps)
        totals += take_step(task, model, optimiser, examples, progress.step, rate, device, team)
        progress.step += 1
        epoch_ends = progress.step % steps_per_epoch == 0
        if epoch_ends or progress.step % LOG_STEPS == 0:
            sums, counts = team.sum(totals)
            means = (sums / counts.clamp(min=1)).tolist()
            if not math.isfinite(sum(means)) or not all(p.isfinite().all() for p in model.parameters()):
                raise InputError(f"Training diverged by step {progress.step}. Train anew with a lower learning_rate.")
            losses = {f"loss/{name}": mean for name, mean in zip(task.terms, means, strict=True)}
            report({"loss": sum(means), **losses, "learning_rate": rate}, validate=epoch_ends)
            totals.zero_()


def learning_rate(schedule: Schedule, step: int, steps: int) -> float:
    warm = min(1, (step + 1) / max(schedule.warmup, 1))
    return schedule.learning_rate * warm * (1 - step / steps if schedule.decay else 1)


def batches(task: Task, start: int, stop: int) -> Iterator[np.ndarray]:
    """The global batches of steps `start` to `stop`. Each is a function of the seed and its step alone."""
    size = task.schedule.batch
    for step in range(start, stop):
        epoch, n = divmod(step, math.ceil(task.epoch_size / size))
        if n == 0 or step == start:
            order = np.random.default_rng([task.config.seed, epoch]).permutation(task.epoch(epoch))
        yield order[n * size : (n + 1) * size]


def take_step(
    task: Task,
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    examples: np.ndarray,
    step: int,
    rate: float,
    device: torch.device,
    team: Team,
) -> Tensor:
    """One update on a global batch. Returns this worker's sums and counts, [2, term]."""
    # Seeded afresh, so that dropout after a resume is what it would have been.
    torch.manual_seed(int(np.random.SeedSequence([task.config.seed, step, team.rank]).generate_state(1)[0]))
    mine = examples[team.rank :: team.size]
    with autocast(device, task.config.precision):
        found = task.losses(model, mine, step, device) if len(mine) else {}
    losses = [found.get(name) or Loss(torch.zeros((), device=device), 0) for name in task.terms]
    sums = torch.stack([loss.sum for loss in losses])
    counts = torch.tensor([loss.count for loss in losses], dtype=sums.dtype, device=device)
    total = (sums / team.sum(counts.clone()).clamp(min=1)).sum()
    optimiser.zero_grad()
    if total.requires_grad:
        total.backward()
    parameters = [p for p in model.parameters() if p.requires_grad]
    team.sum_gradients(parameters)
    if task.schedule.clip:
        nn.utils.clip_grad_norm_(parameters, task.schedule.clip, foreach=True)
    for group in optimiser.param_groups:
        group["lr"] = rate
    optimiser.step()
    return torch.stack([sums.detach(), counts])


@torch.no_grad()
def measure(
    task: Task, model: nn.Module, examples: np.ndarray, device: torch.device, team: Team | None = None
) -> dict[str, float]:
    """The task's percentages over `examples`, each of which one worker scores, and how many were scored."""
    team, size = team or Team(), 2 * task.schedule.batch
    mine, training = examples[team.rank :: team.size], model.training
    model.eval()
    with autocast(device, task.config.precision):
        tally = add(task.tally(model, mine[n : n + size], device) for n in range(0, len(mine), size))
    model.train(training)
    scores = {name: 100 * hits / count for name, (hits, count) in add(team.gather(tally)).items() if count}
    return scores | {"examples": sum(team.gather(len(mine)))}


def add(tallies: Iterable[Tally]) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for name, (hits, count) in tally.items():
            before = total.get(name, (0, 0))
            total[name] = (before[0] + float(hits), before[1] + float(count))
    return total
