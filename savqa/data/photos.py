"""Finding photos by image id, and opening them as a person would see them."""

import re
import warnings
from pathlib import Path

from PIL import Image, ImageOps

from savqa.data.checks import MAX_PIXELS, check_limit
from savqa.errors import InputError

FOLDERS = ("images", "train2014", "val2014", "test2015")
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")  # not EPS, for which Pillow would start Ghostscript
LARGE_ENOUGH = (768, 768)  # A larger JPEG is decoded at a half or a quarter, which is much faster.


def bare_id(name: str) -> str:
    """The id in a file's or a row's name: 132417 in COCO_train2014_000000132417.jpg.npz."""
    name = re.split(r"[/\\]", name)[-1].removesuffix(".npz")
    name = Path(name).stem if name.lower().endswith(SUFFIXES) else name
    return re.sub(r"^COCO_(?:[a-z]+\d{4}_)?0*(?=\d)", "", name)


def find_photos(folder: Path) -> dict[str, Path]:
    """By bare id. The ._ twins that macOS leaves are no photos."""
    paths = (path for inner in FOLDERS for path in sorted((folder / inner).rglob("[!.]*")))
    return {bare_id(path.name): path for path in paths if path.suffix.lower() in SUFFIXES}


def open_photo(path: Path) -> Image.Image:
    """Upright and in RGB, on white where it is transparent."""
    try:
        quietly = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
        with quietly, Image.open(path, formats=FORMATS) as file:
            check_limit(file.width * file.height, MAX_PIXELS, "pixels")
            file.draft("RGB", LARGE_ENOUGH)
            photo = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError:
        raise InputError(f"The photo {path} has far more pixels than the limit, {MAX_PIXELS:,}.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot read the photo {path}: {getattr(error, 'strerror', None) or error}.") from None
    if photo.mode.startswith("I;16"):  # Pillow would clip it to white.
        photo = photo.point(lambda value: value / 257)
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")
