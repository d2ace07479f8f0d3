"""Derived data. A stage is a folder named by a hash of all that went into it: never built twice, never stale."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from savqa.data.scene import SceneGraph
from savqa.data.store import Store
from savqa.data.table import Records, write_records
from savqa.data.words import Lexicon
from savqa.errors import InputError
from savqa.files import build_once, digest, file_digest

PACKAGE = Path(__file__).parent.parent


def stage(store: Store, name: str, inputs: Any, build: Callable[[Path], None], resume: bool = False) -> Path:
    """The folder that `build` fills from `store` and `inputs`. SAVQA_STAGES moves it out of a read-only store."""
    root = Path(os.environ.get("SAVQA_STAGES") or store.path / "stages").resolve()
    folder = root / f"{name}-{digest([store.manifest['fingerprint'], inputs])}"
    if not folder.exists() and not os.access(next(path for path in folder.parents if path.exists()), os.W_OK):
        raise InputError(f"Cannot write derived data to {root}. Set SAVQA_STAGES to a folder of your own.")
    return build_once(folder, build, resume)


def code(*files: str) -> list[str]:
    """Source files as a stage's inputs, so that a researcher's edit to them takes effect."""
    return [file_digest(PACKAGE / file) for file in files]


def write_graphs(folder: Path, lexicon: Lexicon, graphs: Iterable[tuple[str, SceneGraph]]) -> None:
    """A stage of predicted graphs. Its lexicon is the store's, followed by the labels that the store lacks."""
    lexicon.save(folder)
    write_records(folder / "graphs", graphs)


def open_graphs(folder: Path) -> tuple[Lexicon, Records[SceneGraph]]:
    lexicon = Lexicon.load(folder)
    return lexicon, Records(folder / "graphs", SceneGraph, lexicon.words)
