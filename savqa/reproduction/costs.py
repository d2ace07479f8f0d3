"""How long a study's trainings will take, from a few timed steps of each kind."""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from savqa.data.division import divide
from savqa.data.store import Store
from savqa.hardware import choose_device
from savqa.progress import quiet
from savqa.reproduction.study import Job
from savqa.training.checkpoint import read_progress
from savqa.training.loop import batches
from savqa.training.plan import Plan
from savqa.training.timing import throwaway, time_steps

log = logging.getLogger(__name__)
WARM, TIMED = 3, 6  # steps


def seconds_left(store: Store, jobs: Sequence[Job], spread: Callable[..., Any]) -> dict[Job, float]:
    """The steps are timed where the trainings will run. A job that cannot take any counts as 0."""
    log.info("Building the stages that they share, and timing a few steps of each kind.")
    samples = list({_kind(job): job for job in reversed(jobs)}.values())
    timed = {_kind(job): x for job, x in spread(partial(_step_seconds, store), samples, lambda job: (job, 0))}
    return {job: timed[_kind(job)] and timed[_kind(job)] * _steps_left(store, job) for job in jobs}


def estimate(seconds: Collection[float], workers: int) -> str:
    minutes = max(sum(seconds) / workers, *seconds) / 60
    span = f"{minutes / 60:,.1f} hours" if minutes > 90 else f"{math.ceil(minutes)} min"
    return f"Estimate: {span}, for {workers} at a time. Scoring, other seeds' stages and the notebooks come on top."


def _kind(job: Job) -> tuple[Any, ...]:
    """What the time of a step depends on."""
    config, own = job.config, job.config.selfgraph
    return job.family, config.model.streams, config.model.guided, config.generated, own.siamese, own.link


def _step_seconds(store: Store, job: Job, name: str) -> tuple[Job, float]:
    device = choose_device(name)
    try:
        with quiet(), throwaway(Plan(store, job.config), device) as task:
            start = task.steps_per_epoch  # The first epoch may have smaller graphs.
            timing = time_steps(task, task.model().to(device), list(batches(task, start, start + WARM + TIMED)), WARM)
    except Exception:  # Its training will say why.
        return job, 0
    return job, timing.seconds / TIMED


def _steps_left(store: Store, job: Job) -> int:
    config = job.config
    epoch = math.ceil((len(divide(store, config)[0]) + config.made_up_per_epoch) / config.train.batch)
    return config.train.epochs * epoch - read_progress(job.folder).step
