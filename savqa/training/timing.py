"""A training's real steps and loaders, timed without keeping anything."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from savqa.hardware import keep_freed_memory
from savqa.models.answering import Answering
from savqa.task import Network, Task
from savqa.training.loader import fed
from savqa.training.plan import Plan
from savqa.training.step import Team, stepper


@dataclass(frozen=True)
class Timing:
    seconds: float  # of all the steps
    waiting: float  # the part of those in which no batch was ready
    examples: float  # as the first loss counts them


@contextmanager
def throwaway(plan: Plan, device: torch.device) -> Iterator[Answering]:
    """Its task, in a run that is deleted afterwards. The stages stay."""
    with tempfile.TemporaryDirectory() as folder:
        yield plan.task(plan.create(Path(folder, "run")), device)


def time_steps(task: Task, model: Network, batches: Sequence[np.ndarray], warm_up: int) -> Timing:
    """Of the batches after the first `warm_up`."""
    keep_freed_memory()
    take_step, load = stepper(task, model, model.device, Team()), partial(task.load, model, step=0)
    with fed(load, batches, len(batches), model.device, model.slow_to_batch, take_step.takes_parcels) as stream:
        for step in range(warm_up):
            take_step(next(stream), step, 1e-4).tolist()  # which waits for a GPU
        start, waiting, counts = time.perf_counter(), 0.0, []
        for step in range(warm_up, len(batches)):
            asked, batch = time.perf_counter(), next(stream)
            waiting += time.perf_counter() - asked
            counts.append(take_step(batch, step, 1e-4)[1, 0])
        examples = torch.stack(counts).sum().item()
        return Timing(time.perf_counter() - start, waiting, examples)
