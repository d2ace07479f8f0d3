"""A progress bar on a terminal, and a line now and then in a log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import track

log = logging.getLogger(__name__)
T = TypeVar("T")
SECONDS = 30


def progress(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    console, last = Console(stderr=True, force_jupyter=False), time.monotonic()
    if sys.stderr.isatty():  # rich takes a notebook for a terminal.
        yield from track(items, label, total, console=console, transient=True)
        return
    for n, item in enumerate(items):
        if time.monotonic() - last > SECONDS:
            log.info("  %s: %s of %s", label, f"{n:,}", f"{total:,}")
            last = time.monotonic()
        yield item


@contextmanager
def quiet() -> Iterator[None]:
    """Leaves out progress lines, where many trainings would bury the few that matter. Warnings still show."""
    logger = logging.getLogger("savqa")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
