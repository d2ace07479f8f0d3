"""Watching a training through its folder, which works the same wherever it runs: progress lines, and SIGTERM."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from savqa.errors import Stopped
from savqa.files import read_rows, watching
from savqa.task import Task
from savqa.training.checkpoint import METRICS, read_progress
from savqa.training.loop import STOP, Fit, fit

log = logging.getLogger(__name__)
QUIET_SECONDS = 30  # between lines within an epoch
TAIL = 1 << 16  # bytes of the curves that are read each time


@contextmanager
def narrated(task: Task, folder: Path) -> Iterator[None]:
    step, spoke = read_progress(folder).step, time.monotonic()

    def look() -> None:
        nonlocal step, spoke
        for row in read_rows(folder / METRICS, TAIL):
            if row["step"] > step and ("held_out/examples" in row or time.monotonic() - spoke > QUIET_SECONDS):
                step, spoke = row["step"], time.monotonic()
                score = row.get(f"held_out/{task.headline}")
                shown = "" if score is None else f", held-out {task.headline} {score:.1f}"
                log.info(
                    "  epoch %.4g of %d: loss %.3f%s (%.0f s)",
                    row["epoch"],
                    task.schedule.epochs,
                    row["loss"],
                    shown,
                    row["seconds"],
                )

    with watching(look, seconds=1):
        yield


@contextmanager
def stoppable(folder: Path) -> Iterator[None]:
    """SIGTERM, which a scheduler sends before a job's time is up, ends the training at its next report."""
    stop = folder / STOP
    stop.unlink(missing_ok=True)
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: stop.touch())
            stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield
    if stop.exists():
        stop.unlink()
        step = read_progress(folder).step
        raise Stopped(f"Stopped, with a checkpoint at step {step:,}. The same command goes on from there.")


def fit_here(device: torch.device) -> Fit:
    """The loop in this process."""

    def run(task: Task, folder: Path) -> None:
        with stoppable(folder), narrated(task, folder):
            fit(task, folder, device)

    return run
