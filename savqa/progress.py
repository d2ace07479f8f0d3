"""Progress: a bar with the time left on a terminal and in Jupyter, and a line now and then in a log."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Self

from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

log = logging.getLogger(__name__)
BAR_SECONDS, LINE_SECONDS = 0.5, 30

# A loader that was forked while another thread wrote would wait for ever for that thread's locks.
WRITING = threading.RLock()
os.register_at_fork(before=WRITING.acquire, after_in_parent=WRITING.release, after_in_child=WRITING.release)
_MAIN_PROCESS = os.getpid()


class Meter:
    """Shows how far some work has come. rich's own live display would lend its threads' locks to forked loaders."""

    def __init__(self, total: float | None) -> None:
        self.total, self.screen = total, _screen()
        self.console = Console(stderr=True, force_jupyter=False)
        self.first: tuple[float, float] | None = None  # the time and the amount done, from which speed is measured
        self.done, self.finish, self.shown, self.text = -1.0, 0.0, time.monotonic(), ""
        self.display: Any = None
        self.handlers = [handler for name in ("", "savqa", "ray_jobs") for handler in logging.getLogger(name).handlers]

    def __enter__(self) -> Self:
        for handler in self.handlers:
            handler.addFilter(self._make_way)
        return self

    def __exit__(self, *_: object) -> None:
        for handler in self.handlers:
            handler.removeFilter(self._make_way)
        self._make_way()
        if self.display:
            self.display.update({"text/plain": ""}, raw=True)

    def update(self, done: float, text: str) -> None:
        """Call it as often as you like: it shows only the latest state, and only now and then."""
        now = time.monotonic()
        began, before = self.first = self.first or (now, done)
        if self.total and done != self.done and done > before:
            self.finish = now + (self.total - done) * (now - began) / (done - before)
        self.done = done
        if now - self.shown < (LINE_SECONDS if self.screen == "log" else BAR_SECONDS):
            return
        left = f", {timedelta(seconds=round(self.finish - now))} left" if self.finish > now else ""
        with WRITING:
            if self.screen != "log":
                self._draw(f"{text}{left}")
            elif text != self.text:
                log.info("  %s%s", text, left)
        self.shown, self.text = now, text

    def _draw(self, text: str) -> None:
        row = Table.grid(Column(), Column(no_wrap=True), padding=(0, 1))
        row.add_row(ProgressBar(self.total, self.done, width=20), Text(text))
        if self.screen == "terminal":
            with self.console.capture() as line:
                self.console.print(row)
            print(line.get().rstrip(), end="\x1b[K\r", file=sys.stderr, flush=True)
        elif self.display:
            self.display.update(row)
        else:
            self.display = sys.modules["IPython"].display.display(row, display_id=True)

    def _make_way(self, _: logging.LogRecord | None = None) -> bool:
        """Rubs out a terminal's bar, so that a message has the line to itself."""
        if self.screen == "terminal" and self.text:
            print(end="\r\x1b[K", file=sys.stderr, flush=True)
        return True


def _screen() -> str:
    if os.getpid() != _MAIN_PROCESS or logging.getLogger("savqa").level > logging.INFO:
        return "log"
    shell = sys.modules["IPython"].get_ipython() if sys.modules.get("IPython") else None
    if kernel := getattr(shell, "kernel", None):
        # Nobody watches under papermill or nbconvert, which say so by allowing no input.
        return "jupyter" if kernel.get_parent().get("content", {}).get("allow_stdin") else "log"
    return "terminal" if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else "log"


def progress[T](items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    out_of = f" of {total:,}" if total else ""
    with Meter(total or None) as meter:
        for n, item in enumerate(items):
            meter.update(n, f"{label}: {n:,}{out_of}")
            yield item


@contextmanager
def quiet() -> Iterator[None]:
    """Leaves out progress, where many trainings would bury the few lines that matter. Warnings still show."""
    logger = logging.getLogger("savqa")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
