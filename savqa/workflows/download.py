"""The official files, fetched and unpacked."""

import logging
import shutil
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

from filelock import FileLock

from savqa.config import SelfGraph
from savqa.errors import InputError
from savqa.files import PathLike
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


def download(
    what: str, folder: PathLike, *, photos: bool = False, features: bool = False, mirror: str | None = None
) -> Path:
    """Fetches gqa, vqa2, glove or models into `folder`, going on where an earlier call stopped.

    `mirror` is the address of a folder that holds the archives under their official names.
    """
    folder, extras = Path(folder).resolve(), [name for name, on in (("photos", photos), ("features", features)) if on]
    if what not in (*ARCHIVES, "models"):
        raise InputError(f"There is no download {what!r}. There are {', '.join(ARCHIVES)} and models.")
    if absent := [name for name in extras if name not in ARCHIVES.get(what, {})] + ["mirror"] * bool(
        mirror and what == "models"
    ):
        raise InputError(f"The download {what} has no --{absent[0]}.")
    folder.mkdir(parents=True, exist_ok=True)
    if what == "models":
        _download_models(folder)
        return folder
    urls = {url.rpartition("/")[2]: url for part in ("always", *extras) for url in ARCHIVES[what][part]}
    with FileLock(folder / ".download.lock"):
        todo = {
            name: f"{mirror.rstrip('/')}/{name}" if mirror else url
            for name, url in urls.items()
            if not (folder / f".{name}.done").exists()
        }
        try:
            sizes = {}
            for name, url in todo.items():
                with urlopen(Request(url, method="HEAD"), timeout=PATIENCE) as response:
                    sizes[name] = int(response.headers["Content-Length"] or "no size")
                log.info("%10.1f MB  %s", sizes[name] / 1e6, url)
            log.info("%10.1f MB  to fetch, and more once unpacked", sum(sizes.values()) / 1e6)
            for name, url in todo.items():
                _fetch(url, folder / f".{name}.partial", sizes[name])
                _unpack(folder, name)
        except (OSError, ValueError, HTTPException) as error:
            raise InputError(f"Cannot fetch {url}: {error}. The same command goes on from here.") from None
    log.info("%s holds %s.", folder, what)
    return folder


def _fetch(url: str, path: Path, size: int) -> None:
    have = path.stat().st_size if path.exists() else 0
    if have == size:
        return
    with urlopen(
        Request(url, headers={"Range": f"bytes={have}-"} if 0 < have < size else {}), timeout=PATIENCE
    ) as response:
        have *= response.status == 206  # A server that cannot resume sends it all.
        with path.open("ab" if have else "wb") as file:
            chunks = iter(lambda: response.read(CHUNK), b"")
            file.writelines(progress(chunks, url.rpartition("/")[2], (size - have) // CHUNK + 1))
    if path.stat().st_size != size:
        raise OSError(f"it ended after {path.stat().st_size:,} of {size:,} bytes")


def _unpack(folder: Path, name: str) -> None:
    path = folder / f".{name}.partial"
    try:
        with ZipFile(path) as archive:
            if (needed := sum(member.file_size for member in archive.infolist())) > shutil.disk_usage(folder).free:
                raise InputError(f"{name} takes {needed / 1e9:.1f} GB once unpacked, and {folder} has less free.")
            for member in progress(archive.infolist(), f"Unpacking {name}", len(archive.infolist())):
                archive.extract(member, folder)  # which keeps every path inside the folder
    except (BadZipFile, ZlibError) as error:
        path.unlink()
        raise InputError(f"{name} arrived damaged ({error}). The same command fetches it anew.") from None
    (folder / f".{name}.done").touch()
    path.unlink()


def _download_models(folder: Path) -> None:
    from huggingface_hub import snapshot_download

    from savqa.scene_graphs.detectors.owlvit import MODELS

    for name, source, option in (
        ("owlvit", MODELS["owlvit"], "--detector "),
        ("bert", SelfGraph.bert, "--set selfgraph.bert="),
    ):
        log.info("Fetching %s, about 0.5 GB. Use it with %s%s", source, option, folder / name)
        patterns = ["*.json", "*.txt", "*.safetensors"]
        snapshot_download(source, local_dir=folder / name, allow_patterns=patterns, ignore_patterns="*/*")
