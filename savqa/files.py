"""Files and folders that are either whole or absent."""

import hashlib
import json
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from savqa.errors import InputError

PathLike = str | os.PathLike[str]


def read_json(path: PathLike) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). If its download was cut, fetch it again.") from None


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The JSON file that makes a folder a store or a run."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not a {kind}: it has no {path.name}.")
    manifest = read_json(path)
    found = manifest.get("format") if isinstance(manifest, dict) else None
    if found != version:
        raise InputError(f"{path} has {kind} format {found}; this savqa reads format {version}. Upgrade savqa.")
    return manifest


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` in one step once it is on disk."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")  # Another command may be writing one.
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = None) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=indent) + "\n")


def build_once(folder: Path, build: Callable[[Path], None], resume: bool = False) -> Path:
    """Fills `folder` through `build` unless it exists: under a lock, under another name, and renamed when whole.

    With `resume`, `build` is handed what an interrupted attempt left.
    """
    if folder.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = folder.with_name(f".{folder.name}.partial")
    with locked(folder.with_name(f".{folder.name}.lock")):
        if not folder.exists():
            if not resume:
                shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(exist_ok=True)
            try:
                build(partial)
                partial.rename(folder)
            finally:
                if not resume:
                    shutil.rmtree(partial, ignore_errors=True)
    return folder


def vacate(folder: Path, remedy: str) -> None:
    """Makes way for `build_once`. Only an empty folder is removed."""
    if folder.is_dir() and not any(folder.iterdir()):
        if folder.samefile("."):
            raise InputError(f"{folder} is the working directory. Name a folder inside it.")
        folder.rmdir()
    elif folder.exists():
        raise InputError(f"{folder} already exists and will not be overwritten. {remedy}")


@contextmanager
def locked(path: Path, blocking: bool = True) -> Iterator[None]:
    """Holds a lock file for the length of a block, and leaves none behind."""
    with FileLock(path).acquire(blocking=blocking):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)  # Whoever was waiting sees that it has gone, and makes another.


@contextmanager
def exclusive(folder: Path, doing: str) -> Iterator[None]:
    """Keeps other commands out of a folder for the length of a block."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder.with_name(f".{folder.name}.busy"), blocking=False))
        except Timeout:
            raise InputError(f"Another command is {doing} {folder}. Wait for it, or give another --out.") from None
        yield


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "savqa")


def digest(value: Any) -> str:
    """A short hash of anything JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def read_rows(path: Path, tail: int | None = None) -> list[dict[str, Any]]:
    """The whole lines of a JSON-lines file that may be absent or being written, or those in its last `tail` bytes."""
    if not path.exists():
        return []
    with path.open("rb") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - tail, 0) if tail else 0)
        return [json.loads(line) for line in file.read().split(b"\n")[bool(start) : -1]]


@contextmanager
def watching(look: Callable[[], None], seconds: float, patience: float | None = None) -> Iterator[None]:
    """Calls `look` from a thread every few seconds and once at the end, waiting `patience` seconds at most for that."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(seconds):
            look()
        look()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(patience)
