"""Watching a training through its folder, which works the same wherever it runs: progress, and SIGTERM."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from savqa.exceptions import Stopped
from savqa.files import read_rows, watching
from savqa.progress import WRITING, Meter
from savqa.task import Fit, Task
from savqa.training.checkpoint import METRICS, read_progress
from savqa.training.loop import STOP, fit

log = logging.getLogger(__name__)
TAIL = 1 << 16  # bytes of the curves that are read each time


@contextmanager
def narrated(task: Task, folder: Path) -> Iterator[None]:
    """A line for each epoch that ends, and a meter of the latest row."""
    start = read_progress(folder).step
    # A killed training leaves rows beyond its checkpoint. They are no news, though their steps come again.
    seen = read_rows(folder / METRICS, TAIL)
    done, state = 0.0, ""

    def look() -> None:
        nonlocal seen, done, state
        rows = read_rows(folder / METRICS, TAIL)
        for row in rows:
            if row["step"] > start and row not in seen:
                done = row["epoch"]
                state = f"epoch {round(done, 2):g} of {task.schedule.epochs}: loss {row['loss']:.3f}"
                if "held_out/examples" in row:
                    score = row.get(f"held_out/{task.headline}")
                    held_out = "" if score is None else f", held-out {task.headline} {score:.1f}"
                    with WRITING:
                        log.info("  %s%s (%.0f s)", state, held_out, row["seconds"])
        seen = rows
        if state:
            meter.update(done, state)

    with Meter(task.until or task.schedule.epochs) as meter, watching(look, seconds=1):
        yield


@contextmanager
def stoppable(*folders: Path) -> Iterator[None]:
    """SIGTERM, which a scheduler sends before a job's time is up, ends these trainings at their next report."""
    stops = [folder / STOP for folder in folders]

    def ask(*_: object) -> None:
        for stop in stops:
            stop.touch()

    def clear() -> None:
        for stop in stops:
            stop.unlink(missing_ok=True)

    clear()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, ask) or signal.SIG_DFL)
        yield
    if stops[0].exists():
        clear()
        step = read_progress(folders[0]).step
        raise Stopped(f"Stopped, with a checkpoint at step {step:,}. The same command goes on from there.")


def fit_here(device: torch.device) -> Fit:
    """The loop in this process."""

    def run(task: Task, folder: Path) -> None:
        with stoppable(folder), narrated(task, folder):
            fit(task, folder, device)

    return run
