"""The one loop. It trains every model, in one process or as each worker of a team."""

import math
import time
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from savqa.config import Schedule
from savqa.exceptions import InputError
from savqa.hardware import SCORED_AT_ONCE, autocast, keep_freed_memory
from savqa.task import Network, Task, add
from savqa.training import checkpoint
from savqa.training.checkpoint import Progress
from savqa.training.loader import fed
from savqa.training.step import Team, stepper

LOG_STEPS = 50
SAVE_SECONDS = 120
STOP = "stop"  # A file of this name in its folder makes a training write a checkpoint and return.


def fit(task: Task, folder: Path, device: torch.device, team: Team | None = None) -> None:
    """Trains in `folder`, going on from the checkpoint there if it has one."""
    team, schedule = team or Team(), task.schedule
    steps_per_epoch = task.steps_per_epoch
    steps = schedule.epochs * steps_per_epoch
    keep_freed_memory()
    torch.manual_seed(task.config.seed)
    model = task.model().to(device)
    team.align(model)
    take_step = stepper(task, model, device, team)
    optimiser = take_step.optimiser
    restored = checkpoint.restore(folder, model, optimiser)
    progress = restored or Progress()
    team.gather(None)  # Every worker has read the checkpoint before the first may replace it.
    if team.rank == 0:
        checkpoint.repair(folder, model, restored)
    began, saved = time.monotonic() - progress.seconds, time.monotonic()

    def report(row: dict[str, float], validate: bool) -> bool:
        """Returns whether to stop."""
        nonlocal saved
        stop = team.gather((folder / STOP).exists())[0]
        if validate:
            scores = measure(task, model, task.held_out, device, team)
            row |= {f"held_out/{name}": value for name, value in scores.items()}
            progress.epochs = progress.step // steps_per_epoch
            merit = 0 if 0 < progress.epochs <= task.unripe else task.merit(scores)
            if task.keeps_last or not task.chooses or progress.best is None or merit >= progress.best:
                progress.best, progress.best_step = merit, progress.step
        progress.seconds = time.monotonic() - began
        if team.rank == 0:
            clock = {"step": progress.step, "epoch": progress.step / steps_per_epoch, "seconds": progress.seconds}
            checkpoint.record(folder, clock | {"time": time.time()} | row)
            if validate or stop or time.monotonic() - saved > SAVE_SECONDS:
                checkpoint.save(folder, model, optimiser, progress)
                saved = time.monotonic()
        return stop

    if task.starts_trained and not restored:
        report({}, validate=True)
    names = [*(f"loss/{name}" for name in model.terms), *model.gauges]
    totals = torch.zeros(2, len(names), device=device)
    last = min(task.until or schedule.epochs, schedule.epochs) * steps_per_epoch
    mine = (team.share(examples, task.sizes) for examples in batches(task, progress.step, last))
    jobs = zip(mine, count(progress.step))

    def load(job: tuple[np.ndarray, int]) -> Any:
        return task.load(model, *job) if len(job[0]) else None

    with fed(load, jobs, last - progress.step, device, model.slow_to_batch, take_step.takes_parcels) as stream:
        for batch in stream:
            rate = learning_rate(schedule, progress.step, steps)
            totals += take_step(batch, progress.step, rate)
            progress.step += 1
            epoch_ends = progress.step % steps_per_epoch == 0
            if epoch_ends or progress.step % LOG_STEPS == 0 or progress.step == 1:
                sums, counts = team.sum(totals)
                means = (sums / counts.clamp(min=1)).tolist()
                if not math.isfinite(sum(means) + nn.utils.get_total_norm(model.parameters(), foreach=True).item()):
                    remedy = "Any checkpoint is from before that. Train anew with a lower learning_rate."
                    raise InputError(f"Training diverged by step {progress.step}. {remedy}")
                row = {"loss": sum(means[: len(model.terms)]), **dict(zip(names, means, strict=True))}
                if report(row | {"learning_rate": rate}, validate=epoch_ends):
                    return
                totals.zero_()


def learning_rate(schedule: Schedule, step: int, steps: int) -> float:
    warm = min(1, (step + 1) / max(schedule.warmup, 1))
    drops = step * schedule.epochs // steps // schedule.drop_every if schedule.drop_every else 0
    return schedule.learning_rate * warm * 0.1**drops * (1 - step / steps if schedule.decay else 1)


def batches(task: Task, start: int, stop: int) -> Iterator[np.ndarray]:
    """The global batches of steps `start` to `stop`. Each is a function of the seed and its step alone."""
    size = task.schedule.batch
    for step in range(start, stop):
        epoch, n = divmod(step, task.steps_per_epoch)
        if n == 0 or step == start:
            order = np.random.default_rng([task.config.seed, epoch]).permutation(task.epoch(epoch))
        yield order[n * size : (n + 1) * size]


@torch.no_grad()
def measure(
    task: Task, model: Network, examples: np.ndarray, device: torch.device, team: Team | None = None
) -> dict[str, float]:
    """The task's percentages over `examples`, each of which one worker scores, and how many were scored."""
    team, size = team or Team(), SCORED_AT_ONCE[device.type]
    mine, training = examples[team.rank :: team.size], model.training
    model.eval()
    jobs = [mine[n : n + size] for n in range(0, len(mine), size)]
    with autocast(device, task.config.precision), fed(partial(task.show, model), jobs, len(jobs), device) as stream:
        tally = add([task.tally(model, batch) for batch in stream])
    model.train(training)
    scores = {name: 100 * hits / out_of for name, (hits, out_of) in add(team.gather(tally)).items() if out_of}
    return scores | {"examples": sum(team.gather(len(mine)))}
