"""Files and folders that are either whole or absent."""

import hashlib
import json
import os
import re
import shutil
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from savqa.exceptions import InputError

PathLike = str | os.PathLike[str]
BUILTIN = Path(__file__).with_name("builtin")  # the runs that come with the package
MAX_DEPTH = 64  # of JSON; GQA's files reach 6
DEPTH_CHANGES = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
PLAIN_BYTES = bytes(set(range(256)) - set(b'"[{]}'))


class Nesting:
    """Refuses JSON that is nested too deep, before a parser spends memory on it. It takes a file in any pieces."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.depth = path, 0
        self.rest = b""  # of the last piece: a quote that is still open, and a backslash at its very end

    def check(self, piece: bytes) -> None:
        piece = (self.rest + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        parts = piece.translate(None, PLAIN_BYTES).replace(b'""', b"").split(b'"')  # outside text and inside, in turn
        depths = list(accumulate(map(DEPTH_CHANGES.__getitem__, b"".join(parts[::2])), initial=self.depth))
        if max(depths) > MAX_DEPTH:
            raise InputError(f"{self.path} nests lists and objects more than {MAX_DEPTH} deep, which is the limit.")
        self.depth = depths[-1]
        self.rest = (b"" if len(parts) % 2 else b'"') + (b"\\" if piece.endswith(b"\\") else b"")


def read_json(path: PathLike) -> Any:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not content.strip():
        raise InputError(f"{path} is empty.")
    (nesting := Nesting(path)).check(content)
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        # The fault is in the last value, and brackets are still open.
        last = error.msg.startswith("Unterminated") or re.fullmatch(r"[\w.+\\-]*\s*", error.doc[error.pos :])
        cause = f"{error.msg.removesuffix(' at').lower()} at line {error.lineno}, column {error.colno}"
        raise invalid_json(path, cause, cut=bool(last and nesting.depth > 0)) from None
    except ValueError as error:
        raise invalid_json(path, error if isinstance(error, UnicodeError) else "a number is too long") from None


def invalid_json(path: PathLike, cause: str | UnicodeError, cut: bool = False) -> InputError:
    if cut or getattr(cause, "reason", "") == "unexpected end of data":
        return InputError(f"{path} is not valid JSON: it ends early. If its download was cut, fetch it again.")
    if isinstance(cause, UnicodeError):
        return InputError(f"{path} is not UTF-8 text. Unpack it if it is an archive, or save it as UTF-8.")
    return InputError(f"{path} is not valid JSON ({cause}). Mend it there, or export it again.")


def read_manifest(path: Path, kind: str, version: int) -> dict[str, Any]:
    """The JSON file that makes a folder a store or a run."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not a {kind}: it has no {path.name}.")
    manifest = read_json(path)
    found = manifest.get("format") if isinstance(manifest, dict) else None
    if type(found) is not int or found < 1:
        raise InputError(f"{path} is damaged, or is not a {kind}'s: it names no format.")
    if found > version:
        raise InputError(
            f"{path} has {kind} format {found}; this savqa reads format {version} and older. Upgrade savqa."
        )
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


@lru_cache(1 << 18)  # A training asks several times for each image.
def share(image: str, salt: str) -> float:
    """A number in [0, 1) that depends only on the image's id, so that every stage and store draws the same lots."""
    return int(digest([salt, image]), 16) / 16**16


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
