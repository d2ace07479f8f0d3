"""A script that waits for its standard input to close, then ends what is left of the Ray that one command started.

The pipe closes however the command ends. After a `kill -9`, Ray's agents would otherwise live on for a minute.
"""

import shutil
import sys
from contextlib import suppress

import psutil

MARK = "SAVQA_PRIVATE_RAY"


def sweep(folder: str) -> None:
    """That Ray's processes, and no others, were started with `folder` as this variable."""
    while left := [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(MARK) == folder]:
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    sweep(sys.argv[1])
