"""The official files, fetched and unpacked. Nothing is replaced but what an earlier download wrote."""

import io
import logging
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from zipfile import ZipFile, ZipInfo, is_zipfile

from savqa.data import hub
from savqa.data.datasets.archives import DAMAGE, LOCK, PACKED, SELDOM_READ, check_space, extract, scratch_in
from savqa.exceptions import InputError
from savqa.files import PathLike, locked, read_json, write_json
from savqa.progress import progress

log = logging.getLogger(__name__)
STANFORD, VQA = "https://downloads.cs.stanford.edu/nlp/data", "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
ARCHIVES = {
    "gqa": {
        "always": [f"{STANFORD}/gqa/{name}.zip" for name in ("questions1.2", "sceneGraphs", "eval")],
        "photos": [f"{STANFORD}/gqa/images.zip"],
        "features": [f"{STANFORD}/gqa/objectFeatures.zip"],
    },
    "vqa2": {
        "always": [f"{VQA}/v2_Questions_{part}_mscoco.zip" for part in ("Train", "Val", "Test")]
        + [f"{VQA}/v2_Annotations_{part}_mscoco.zip" for part in ("Train", "Val")],
        "photos": [f"http://images.cocodataset.org/zips/{part}.zip" for part in ("train2014", "val2014", "test2015")],
    },
    "glove": {"always": [f"{STANFORD}/glove.840B.300d.zip"]},
}
CHUNK, PATIENCE = 1 << 20, 60  # bytes, and seconds
Listing = dict[str, list[int]]  # each file's size and CRC, by its path in the folder


def download(
    what: str, folder: PathLike, *, photos: bool = False, features: bool = False, mirror: str | None = None
) -> Path:
    """Fetches gqa, vqa2, glove or models into `folder`, going on where an earlier call stopped.

    `mirror` is the address of a folder that holds the archives under their official names.
    """
    folder, extras = Path(folder).resolve(), [name for name, on in (("photos", photos), ("features", features)) if on]
    if what not in (*ARCHIVES, "models"):
        raise InputError(f"There is no download {what!r}. There are {', '.join(ARCHIVES)} and models.")
    if absent := [name for name in extras if name not in ARCHIVES.get(what, {})]:
        raise InputError(f"The download {what} has no --{absent[0]}.")
    if mirror and what == "models":
        raise InputError("The download models has no --mirror. HF_ENDPOINT names another hub.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / LOCK):
        if what == "models":
            _download_models(folder)
        else:
            urls = {url.rpartition("/")[2]: url for part in ("always", *extras) for url in ARCHIVES[what][part]}
            urls = {name: f"{mirror.rstrip('/')}/{name}" for name in urls} if mirror else urls
            _download_archives(folder, {name: url for name, url in urls.items() if not _is_done(folder, name)})
    log.info("%s holds %s.", folder, what)
    return folder


def _download_archives(folder: Path, urls: Mapping[str, str]) -> None:
    partials, sizes, listings = {name: folder / f".{name}.partial" for name in urls}, {}, dict[str, Listing]()
    for name, url in urls.items():
        with _fetching(url):
            sizes[name], listing = _look_at(url)
        if listing is not None:
            listings[name] = listing
        log.info("%14s  %s", f"{sizes[name] / 1e6:,.1f} MB" if sizes[name] else "size unknown", url)
    fetched = sum(path.stat().st_size for path in partials.values() if path.exists())
    needed = max(sum(sizes.values()) - fetched, 0) + _check_way(folder, listings.values())
    if len(listings) < len(urls):
        log.info("This needs %s MB of space, and more to unpack: the server does not tell.", f"{needed / 1e6:,.1f}")
    elif urls:
        log.info("This needs %s MB of space, for the archives and what is unpacked.", f"{needed / 1e6:,.1f}")
    check_space(folder, needed)
    for name, url in urls.items():
        with _fetching(url):
            _fetch(url, partials[name], sizes[name])
    for name, path in partials.items():
        with _opening(path, name) as archive:
            listings[name] = _listing(archive)
    try:
        needed = _check_way(folder, listings.values())
    except InputError:  # The folder is somebody else's, so nothing stays in it.
        for path in partials.values():
            path.unlink()
        raise
    check_space(folder, needed)
    for name, path in partials.items():
        with _opening(path, name) as archive, scratch_in(folder) as scratch:
            extract(archive, list(_members(archive).values()), scratch)
            _move_in(scratch, folder, listings[name])
        kept = [f"{PACKED}/{name}"] if any(map(SELDOM_READ.match, archive.namelist())) else []
        if kept and not (folder / PACKED / name).exists():
            (folder / PACKED).mkdir(exist_ok=True)
            path.rename(folder / PACKED / name)
        write_json(folder / f".{name}.done", listings[name] | {key: [] for key in kept})
        path.unlink(missing_ok=True)


def _record(path: Path) -> Listing:
    """What a finished download wrote. Version 0.1 left this file empty."""
    return read_json(path) if path.stat().st_size else {}


def _is_done(folder: Path, name: str) -> bool:
    done = folder / f".{name}.done"
    return done.exists() and all((folder / file).exists() for file in _record(done))


def _check_way(folder: Path, listings: Iterable[Listing]) -> int:
    """Refuses to replace a file that is neither the same nor an earlier download's. Returns the bytes to write."""
    listings = list(listings)
    known = [*listings, *map(_record, folder.glob(".*.done"))]
    for name in sorted({name for listing in listings for name in listing}):
        there = next(path for path in (folder / name, *(folder / name).parents) if path.exists() or path.is_symlink())
        if there != folder / name and there.is_dir():
            continue
        if there != folder / name or not there.is_file() or _mark(there) not in [one.get(name) for one in known]:
            raise InputError(
                f"{there} is not what `savqa download` wrote, and will not be overwritten. Move it, or give another "
                "folder."
            )
    return sum(size for listing in listings for size, _ in listing.values())


def _mark(path: Path) -> list[int]:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            crc = zlib.crc32(chunk, crc)
    return [path.stat().st_size, crc]


def _move_in(scratch: Path, folder: Path, listing: Listing) -> None:
    for name, mark in listing.items():
        if not (folder / name).exists() or _mark(folder / name) != mark:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(scratch / name, folder / name)


def _members(archive: ZipFile) -> dict[str, ZipInfo]:
    """The files to unpack now, by the paths that zipfile gives them."""
    files = (one for one in archive.infolist() if not one.is_dir() and not SELDOM_READ.match(one.filename))
    return {"/".join(part for part in one.filename.split("/") if part not in ("", ".", "..")): one for one in files}


def _listing(archive: ZipFile) -> Listing:
    return {name: [member.file_size, member.CRC] for name, member in _members(archive).items()}


@contextmanager
def _opening(path: Path, name: str) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except DAMAGE as error:
        path.unlink()
        raise InputError(f"{name} arrived damaged ({error}). The same command fetches it anew.") from None


@contextmanager
def _fetching(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(f"Cannot fetch {url}: {error}. The same command goes on from here.") from None


class _Remote(io.RawIOBase):
    """A file on a server. zipfile reads only its end to list it."""

    def __init__(self, url: str, size: int) -> None:
        self.url, self.size, self.position = url, size, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = max((0, self.position, self.size)[whence] + offset, 0)
        return self.position

    def read(self, size: int = -1) -> bytes:
        with urlopen(Request(self.url, headers={"Range": f"bytes={self.position}-"}), timeout=PATIENCE) as response:
            content = response.read(size if size >= 0 else None) if response.status == 206 else b""
        self.position += len(content)
        return content


def _look_at(url: str) -> tuple[int, Listing | None]:
    """An archive's size, or 0, and its files, where the server tells them."""
    try:
        with urlopen(Request(url, method="HEAD"), timeout=PATIENCE) as response:
            headers = response.headers
    except HTTPError as error:
        if error.code in (403, 405, 501):  # Some servers answer only GET.
            return 0, None
        raise
    size = int(headers["Content-Length"] or 0)
    if size and headers["Accept-Ranges"] == "bytes":
        with suppress(*DAMAGE), ZipFile(_Remote(url, size)) as archive:
            return size, _listing(archive)
    return size, None


def _fetch(url: str, path: Path, size: int) -> None:
    """An archive is whole once it ends in its list of files, so the size need not be known."""
    if is_zipfile(path):
        return
    name, have = url.rpartition("/")[2], path.stat().st_size if path.exists() else 0
    try:
        response = urlopen(Request(url, headers={"Range": f"bytes={have}-"} if have else {}), timeout=PATIENCE)
    except HTTPError as error:
        if error.code == 416:  # It has no more to send.
            return
        raise
    with response:
        resumed, start = response.status == 206, response.read(2)  # A server that cannot resume sends it all.
        is_page = response.headers.get_content_type() == "text/html" if resumed else start != b"PK"
        if is_page:
            raise InputError(f"{name} arrived damaged: {url} sent an error page. The same command goes on from here.")
        with path.open("ab" if resumed else "wb") as file:
            file.write(start)
            chunks = iter(lambda: response.read(CHUNK), b"")
            file.writelines(progress(chunks, f"{name}, MB", (size - file.tell()) // CHUNK + 1 if size else None))
    if not is_zipfile(path) and (have := path.stat().st_size) != size:
        raise OSError(f"it ended after {have:,} of {f'{size:,}' if size else 'its'} bytes")


def _download_models(folder: Path) -> None:
    size = sum(size for _, size in hub.MODELS.values())
    log.info("This needs %.1f GB of space in %s, and as much in the hub's cache.", size, folder)
    cached = {name: hub.from_hub(source) for source, (name, _) in hub.MODELS.items()}
    files = {f"{name}/{path.name}": path for name in cached for kind in hub.FILES for path in cached[name].glob(kind)}
    listing = {name: _mark(path) for name, path in files.items()}
    check_space(folder, _check_way(folder, [listing]))
    with scratch_in(folder) as scratch:
        for name, path in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, scratch / name)
        _move_in(scratch, folder, listing)
    write_json(folder / ".models.done", listing)
    log.info("Every command uses them once you set SAVQA_MODELS=%s", folder)
