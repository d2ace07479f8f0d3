"""Finding photos, knowing them again, and opening them as a person would see them."""

import os
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from savqa.data.checks import MAX_PIXELS, check_limit, repaired
from savqa.data.images import SUFFIXES, match
from savqa.exceptions import InputError
from savqa.files import digest, file_digest

FOLDERS = re.compile(r"images|(train|val|test)\d{4}")
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")  # not EPS, for which Pillow would start Ghostscript
KEPT = 8  # earlier files of photos that came from memory


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files under a folder, through links. Hidden ones, such as the ._ twins that macOS leaves, do not count."""
    if (real := folder.resolve()) in above:
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.name.startswith("."):
            yield from walk(Path(entry), (*above, real)) if entry.is_dir() else [Path(entry)]


def find_photos(folder: Path) -> list[Path]:
    """In images/, or in folders named as COCO's are."""
    photos = []
    named = [path for path in folder.glob("*") if FOLDERS.fullmatch(path.name)]
    for inner in sorted(named, key=lambda path: (path.name.startswith("test"), path.name)):
        for path in walk(inner) if inner.is_dir() else [inner]:
            if not path.exists():
                repaired("links among the photos lead nowhere, and are skipped", path)
            elif path.suffix.lower() in SUFFIXES:
                photos.append(path)
            else:
                repaired("files among the photos have no photo's suffix, and are skipped", path)
    return photos


def photos_of(
    images: Collection[str], folder: Path, found: Iterable[Path], listed: Mapping[str, Path]
) -> dict[str, Path]:
    """Each image's photo, in the order of `found`, or of a data set's own list. An id can also be a photo's path."""
    paths = dict(listed) or {path.as_posix().removeprefix(f"{folder.as_posix()}/"): path for path in found}
    for image in () if listed else sorted(images):
        if image.lower().endswith(SUFFIXES) and os.path.isfile(folder / image):  # noqa: PTH113 (takes any text)
            paths[image] = folder / image
    matched = match(sorted(images), paths, folder, content=lambda name: file_digest(paths[name]))
    order = {name: n for n, name in enumerate(paths)}
    return {image: paths[matched[image]] for image in sorted(matched, key=lambda image: order[matched[image]])}


class Photo(NamedTuple):
    """What a store notes of a photo, which stays where it was."""

    path: str  # from the prepared folder
    size: int
    time: int
    digest: str
    thumbnail: str  # 4 by 4 pixels, which outlast resizing and compression

    def find(self, folder: Path) -> Path | None:
        """Its file, unless that has gone or changed."""
        with suppress(OSError):
            state = (path := folder / self.path).stat()
            untouched = (state.st_size, state.st_mtime_ns) == (self.size, self.time)
            if untouched or _digest(path, state.st_ctime_ns) == self.digest:
                return path
        return None


@lru_cache(1 << 18)  # Copied photos have new times, and are hashed once a process.
def _digest(path: Path, changed: int) -> str:
    return file_digest(path)


def note_photo(folder: Path, path: Path) -> Photo | InputError:
    """The note, or why the photo cannot be read."""
    try:
        thumbnail = open_photo(path, 64).resize((4, 4), Image.Resampling.BOX).tobytes().hex()
    except InputError as error:
        return error
    name, state = path.as_posix().removeprefix(f"{folder.as_posix()}/"), path.stat()
    return Photo(name, state.st_size, state.st_mtime_ns, file_digest(path), thumbnail)


def open_photo(path: Path, large_enough: int = 768) -> Image.Image:
    """Upright and in RGB, on white where it is transparent. A large JPEG is decoded smaller, which is much faster."""
    if path.suffix.lower() in (".heic", ".heif"):
        from pillow_heif import register_heif_opener

        register_heif_opener()
    try:
        quietly = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        with quietly, Image.open(path, formats=[*FORMATS, *{"HEIF"}.intersection(Image.OPEN)]) as file:
            check_limit(file.width * file.height, MAX_PIXELS, "pixels")
            file.draft("RGB", (large_enough, large_enough))
            photo = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError:
        raise InputError(f"The photo {path} has far more pixels than the limit, {MAX_PIXELS:,}.") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"Cannot read the photo {path}: it is damaged, or no photo.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(f"Cannot read the photo {path}: {getattr(error, 'strerror', None) or error}.") from None
    if photo.mode.startswith("I;16"):  # Pillow would clip it to white.
        photo = photo.point(lambda value: value / 257)
    if photo.mode == "F" and np.asarray(photo).max() <= 1:  # Pillow would round it to black.
        photo = photo.point(lambda value: value * 255)
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")


def photo_size(path: Path) -> tuple[int, int]:
    """Its whole width and height, upright."""
    return open_photo(path, MAX_PIXELS).size


def as_file(photo: object, folder: Path) -> Path:
    """A Pillow image or an array as a file in `folder`, so that it is opened as any other. It is named by content."""
    if isinstance(photo, np.ndarray):
        photo = _from_array(photo)
    if not isinstance(photo, Image.Image):
        kinds = "a photo's path, a Pillow image, an array or a scene graph"
        raise InputError(f"The image is a {type(photo).__name__}; it takes {kinds}.")
    if not photo.width * photo.height:
        raise InputError("The image has no pixels.")
    try:
        check_limit(photo.width * photo.height, MAX_PIXELS, "pixels")
        photo = ImageOps.exif_transpose(photo)
        photo = photo if photo.mode in ("RGB", "I;16", "F") else photo.convert("RGBA")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the image: {error}.") from None
    path = folder / f"{digest([photo.mode, photo.size, sha256(photo.tobytes()).hexdigest()])}.tiff"
    if not path.exists():
        for old in sorted(folder.iterdir(), key=lambda file: file.stat().st_mtime_ns)[:-KEPT]:
            old.unlink()
        photo.save(path, compression="raw")
    return path


def _from_array(array: np.ndarray) -> Image.Image:
    shares = array.dtype.kind in "fb" and array.min(initial=0) >= 0 and array.max(initial=0) <= 1
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))) or not (
        shares or array.dtype == np.uint8
    ):
        raise InputError(
            f"The image is an array of {array.dtype} and shape {list(array.shape)}. It takes [height, width] with or "
            "without 3 or 4 channels last, in RGB order, as uint8 or as numbers from 0 to 1."
        )
    return Image.fromarray(np.round(array * 255.0).astype(np.uint8) if shares else array)
