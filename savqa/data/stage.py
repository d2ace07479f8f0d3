"""Derived data. A stage is a folder named by a hash of all that went into it: never built twice, never stale."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from savqa.data.store import Store
from savqa.files import build_once, digest, file_digest

PACKAGE = Path(__file__).parent.parent


def stage(store: Store, name: str, inputs: Any, build: Callable[[Path], None], resume: bool = False) -> Path:
    """The folder that `build` fills from `store` and `inputs`. SAVQA_STAGES moves it out of a read-only store."""
    root = Path(os.environ.get("SAVQA_STAGES") or store.path / "stages").resolve()
    return build_once(root / f"{name}-{digest([store.manifest['fingerprint'], inputs])}", build, resume)


def code(*files: str) -> list[str]:
    """Source files as a stage's inputs, so that a researcher's edit to them takes effect."""
    return [file_digest(PACKAGE / file) for file in files]
