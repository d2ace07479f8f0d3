"""Derived data. A stage is a folder named by a hash of all that went into it: never built twice, never stale."""

import logging
import os
import shutil
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from savqa.checksums import damaged, seal
from savqa.data.jobs import Spread, each_image
from savqa.data.scene import SceneGraph
from savqa.data.store import Store
from savqa.data.table import Records, write_records
from savqa.data.words import Lexicon
from savqa.exceptions import InputError
from savqa.files import build_once, digest, locked, read_json, replacing, write_json
from savqa.progress import progress
from savqa.source import package_code

log = logging.getLogger(__name__)
SEAL = "checksums.json"
Arrays = dict[str, np.ndarray]


def stage(store: Store, name: str, inputs: Any, build: Callable[[Path], None], resume: bool = False) -> Path:
    """The folder that `build` fills from `store` and `inputs`. SAVQA_STAGES moves it out of a read-only store.

    It is built again after an edit to `build`'s module or to anything that this imports, and if it is damaged.
    """
    root = Path(os.environ.get("SAVQA_STAGES") or store.path / "stages").resolve()
    folder = root / f"{name}-{digest([store.manifest['fingerprint'], inputs, package_code(build.__module__)])}"
    if folder.exists() and _is_whole(folder):
        return folder
    if not os.access(next(path for path in folder.parents if path.exists()), os.W_OK):
        raise InputError(f"Cannot write derived data to {root}. Set SAVQA_STAGES to a folder of your own.")

    def build_and_seal(partial: Path) -> None:
        build(partial)
        write_json(partial / SEAL, seal(partial, without=[SEAL]))

    if folder.exists():
        with locked(root / f".{folder.name}.lock"):
            if not _is_whole(folder):  # Another command may have mended it meanwhile.
                log.warning("The derived data in %s is damaged, and is built again.", folder)
                shutil.rmtree(folder, ignore_errors=True)
    return build_once(folder, build_and_seal, resume)


def _is_whole(folder: Path) -> bool:
    try:
        return not damaged(folder, read_json(folder / SEAL))
    except InputError:
        return False


def write_graphs(
    folder: Path, lexicon: Lexicon, images: Sequence[str], graph: Callable[[str], SceneGraph], spread: Spread | None
) -> None:
    """A stage of predicted graphs. Its lexicon is the store's, followed by the labels that the store lacks."""
    lexicon.save(folder)
    graphs = progress(each_image(graph, images, spread), "Scene graphs", len(images))
    write_records(folder / "graphs", zip(images, graphs, strict=True))


def open_graphs(folder: Path) -> tuple[Lexicon, Records[SceneGraph]]:
    lexicon = Lexicon.load(folder)
    return lexicon, Records(folder / "graphs", SceneGraph, lexicon.words)


def changed_graphs(
    store: Store,
    split: str,
    graphs: Path | None,
    inputs: Any,
    change: Callable[[str, SceneGraph], SceneGraph],
    spread: Spread | None = None,
) -> Path:
    """A stage that holds each image's graph, changed. `graphs` is a stage, or None for the split's annotated ones."""

    def build(folder: Path) -> None:
        lexicon, scenes = open_graphs(graphs) if graphs else (store.lexicon, store.split(split).graphs)
        write_graphs(folder, lexicon, list(scenes), lambda image: change(image, scenes[image]), spread)

    key = [split, graphs and graphs.name, inputs, package_code(change.__module__)]
    return stage(store, change.__name__, key, build)


def adopt(source: Path, folder: Path, without: str = "") -> None:
    """Copies a stage into a run, once, so that the run answers without the store that it was trained on."""

    def copy(partial: Path) -> None:
        for path in source.rglob("[!.]*"):
            if path.is_file() and path.name not in (SEAL, without):
                (target := partial / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)

    build_once(folder, copy)


def write_arrays(path: Path, arrays: Arrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> Arrays | None:
    """None for a file that is missing or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as found:
            return dict(found)
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error):
        return None
