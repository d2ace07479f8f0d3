"""Files that a command writes where the user says. It may replace its own earlier output, and nothing else.

An output is known by a stamp: a hash of the command and the content, so that a file changed since is the user's.
Not every format has room for a stamp, so it is kept in the cache, and in an extended attribute of the file,
which also reaches a container or another machine. With neither, the file is refused.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from savqa.exceptions import InputError
from savqa.files import PathLike, cache_folder, digest, file_digest, replacing

ATTRIBUTE = "user.savqa"


def check_suffix(name: PathLike, allowed: Sequence[str]) -> str:
    if (suffix := Path(name).suffix.lower()) not in allowed:
        raise InputError(f"{name} has no known ending. End it with {' or '.join(filter(None, allowed))}.")
    return suffix


def check_output(name: PathLike, command: str) -> Path:
    """Call it before the work, so that a refusal comes at once."""
    path = Path(name)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a {'folder' if path.is_dir() else 'device or pipe'}. Give the name of a file.")
    if path.exists() and path.stat().st_size and not _is_stamped(path, command):
        raise InputError(
            f"{path} exists, and is not an unchanged output of `savqa {command}`, so it will not be overwritten. "
            "Give another name, or move it away."
        )
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that you may write in. Give another name.")
    return path


@contextmanager
def output(name: PathLike, command: str) -> Iterator[Path]:
    """Yields a path to write, which then takes the name. A link stays, and leads to the new file."""
    path = check_output(name, command).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        yield partial
        check_output(name, command)  # Another file may have taken the name during the work.
        stamp = _stamp(partial, command)
        if sys.platform == "linux":
            with suppress(OSError):
                os.setxattr(partial, ATTRIBUTE, stamp.encode())
        with suppress(OSError):
            _note(stamp).parent.mkdir(parents=True, exist_ok=True)
            _note(stamp).touch()


def _is_stamped(path: Path, command: str) -> bool:
    stamp = _stamp(path, command)
    with suppress(OSError):
        if sys.platform == "linux" and os.getxattr(path, ATTRIBUTE) == stamp.encode():
            return True
    return os.access(_note(stamp), os.F_OK)  # Unlike exists(), it does not raise where the cache is closed to us.


def _stamp(path: Path, command: str) -> str:
    return digest([command, file_digest(path)])


def _note(stamp: str) -> Path:
    return cache_folder() / "outputs" / stamp
