"""Files that a command writes where the user says. It may replace its own earlier output, and nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from savqa.errors import InputError
from savqa.files import PathLike, cache_folder, digest, file_digest, replacing


def check_output(name: PathLike, command: str) -> Path:
    """Call it before the work, so that a refusal comes at once."""
    if (path := Path(name)).is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and path.stat().st_size and not _note(path, file_digest(path), command).exists():
        raise InputError(
            f"{path} exists, and is not an earlier output of `savqa {command}`, so it will not be overwritten. "
            "Give another name."
        )
    return path


@contextmanager
def output(name: PathLike, command: str) -> Iterator[Path]:
    """Yields a path to write, which then takes the name."""
    path = check_output(name, command)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        yield partial
        with suppress(OSError):  # Without the note, the file is only refused next time.
            (note := _note(path, file_digest(partial), command)).parent.mkdir(parents=True, exist_ok=True)
            note.touch()


def _note(path: Path, content: str, command: str) -> Path:
    return cache_folder() / "outputs" / digest([str(path.resolve()), content, command])
