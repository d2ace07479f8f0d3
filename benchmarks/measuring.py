"""Seconds and memory of a command with all its processes, on Linux."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

SAVQA = [sys.executable, "-m", "savqa"]


def private_gb(process: psutil.Process) -> float:
    """What no file backs, so not the mapped store. A page that forked processes share counts once."""
    kilobytes = 0
    for member in (process, *process.children(recursive=True)):
        with suppress(OSError):
            rollup = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
            kilobytes += sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", rollup)))
    return kilobytes * 1024 / 1e9


def measure(command: Sequence[Any], until: Callable[[], bool] | None = None, more: float = 0) -> dict[str, float]:
    """With `until`, the seconds are those until it holds, and the command is killed `more` seconds later."""
    start, looked, peak, seconds = time.perf_counter(), 0.0, 0.0, 0.0
    with tempfile.TemporaryFile("w+") as log, psutil.Popen(list(map(str, command)), stdout=log, stderr=log) as process:
        while process.poll() is None:
            now = time.perf_counter() - start
            if now > looked + 1:
                looked, peak = now, max(peak, private_gb(process))
            seconds = seconds or (now if until and until() else 0)
            if seconds and now > seconds + more:
                process.kill()
            time.sleep(0.02)
        if process.returncode and not seconds:
            log.seek(0)
            raise subprocess.SubprocessError(f"{command} failed:\n{log.read()}")
    return {"seconds": round(seconds or time.perf_counter() - start, 1), "gb": round(peak, 2)}


def evict(*folders: Path) -> None:
    """Takes their files out of the page cache."""
    os.sync()
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
