"""What it takes to know later which code and hardware made a run."""

import platform
import subprocess
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch

from savqa import __version__
from savqa.files import digest, file_digest
from savqa.hardware import uses_bfloat16
from savqa.source import PACKAGE


def provenance(device: torch.device, precision: str, workers: int) -> dict[str, Any]:
    """The hardware is the driver's."""
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "savqa": __version__,
        "commit": _commit(),
        "source": source_digest(),
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "platform": platform.platform(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "bfloat16": uses_bfloat16(device, precision),
        "threads": torch.get_num_threads(),
        "workers": workers,
    }


def source_digest() -> str:
    return digest([file_digest(path) for path in sorted(PACKAGE.rglob("*.py"))])


def _commit() -> str | None:
    if not (PACKAGE.parent / ".git").exists():
        return None
    try:
        found = subprocess.run(["git", "describe", "--always", "--dirty"], cwd=PACKAGE, capture_output=True, text=True)
    except OSError:
        return None
    return found.stdout.strip() or None
