"""Checksums of a folder's files. Small files are verified every time, and large ones once for each copy."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from savqa.files import cache_folder, digest, file_digest

SMALL = 1 << 22  # bytes


def seal(folder: Path, without: Collection[str] = (), only: Collection[str] = ()) -> dict[str, str]:
    """By relative path. `without` and `only` name files or folders right inside it. Hidden files never count."""
    tops = (top for top in sorted(folder.iterdir()) if top.name not in without and (top.name in only or not only))
    paths = (path for top in tops for path in (top, *sorted(top.rglob("*"))))
    names = (path.relative_to(folder) for path in paths if path.is_file())
    return {name.as_posix(): checksum(folder / name) for name in names if "/." not in f"/{name.as_posix()}"}


def damaged(folder: Path, sums: Mapping[str, str]) -> list[Path]:
    """The files that are missing, or no longer what they were sealed as."""
    paths = {folder / name: expected for name, expected in sums.items()}
    return [path for path, expected in paths.items() if not path.is_file() or checksum(path) != expected]


def checksum(path: Path) -> str:
    if (state := path.stat()).st_size <= SMALL:
        return file_digest(path)
    # Every write moves ctime, and no program can set it back.
    key = [state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns]
    note = cache_folder() / "checksums" / digest([str(path.resolve()), key])
    with suppress(OSError):
        if known := note.read_text():
            return known
    found = file_digest(path)
    with suppress(OSError):  # Without a cache it is only slower.
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(found)
    return found
