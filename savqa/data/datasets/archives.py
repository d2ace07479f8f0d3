"""The official archives' largest files, which few people read, stay packed until a command names them."""

import logging
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile, ZipInfo

from savqa.exceptions import InputError
from savqa.files import locked
from savqa.progress import progress

log = logging.getLogger(__name__)
PACKED, LOCK = "packed", ".download.lock"  # in a download's folder
SELDOM_READ = re.compile(r"(\w+_all_questions|train_choices)(\.json$|/|$)")
DAMAGE = (BadZipFile, zlib.error, EOFError)


def check_space(folder: Path, needed: int) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"This needs {needed / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. Make room."
        )


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """Files are made here and moved when whole. Whoever holds the folder's lock may use it."""
    scratch = folder / ".download.unpacking"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def extract(archive: ZipFile, members: Sequence[ZipInfo], scratch: Path) -> None:
    for member in progress(members, "Unpacking", len(members)):
        archive.extract(member, scratch)  # which keeps every path inside the folder


def unpack_if_packed(stem: Path) -> None:
    """Unpacks the file STEM.json or the folder STEM, if `savqa download` left it packed."""
    folder, names = stem.parent, (stem.name, f"{stem.name}.json")
    if not SELDOM_READ.fullmatch(stem.name) or any((folder / name).exists() for name in names):
        return
    for path in (folder / PACKED).glob("[!.]*.zip"):
        try:
            with ZipFile(path) as archive:
                if members := [one for one in archive.infolist() if one.filename.partition("/")[0] in names]:
                    name, size = members[0].filename.partition("/")[0], sum(one.file_size for one in members)
                    log.info("Unpacking %s, %.1f GB, from %s.", name, size / 1e9, path)
                    check_space(folder, size)
                    with locked(folder / LOCK), scratch_in(folder) as scratch:
                        if not (folder / name).exists():
                            extract(archive, members, scratch)
                            (scratch / name).rename(folder / name)
        except DAMAGE:
            raise InputError(f"{path} is damaged. Delete it, and run `savqa download` again.") from None
