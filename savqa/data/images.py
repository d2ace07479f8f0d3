"""Which image a name means, be it a question's image id, a photo's path, a feature row's id or a scene graph's key.

The exact name wins, a shorter or longer one serves where it is unique, and a real ambiguity is refused.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from savqa.exceptions import InputError

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif", ".heic", ".heif")
COCO = re.compile(r"^COCO_(?:[a-z]+\d{4}_)?0*(?=\d+$)")
PADDING = re.compile(r"^(?:COCO_)?0*(?=\d+$)")
ALIKE = 12  # of 255: how far a thumbnail's values move when its photo is resized or compressed again
TWIN = 4  # the same, where no id says that the two may be one


class Name(NamedTuple):
    folders: tuple[str, ...]
    stem: str  # COCO_9 in COCO_train2014_000000000009.jpg.npz
    suffix: str
    short: str  # the stem, without COCO_ and a number's leading zeros

    @staticmethod
    @lru_cache(1 << 19)
    def of(text: str) -> "Name":
        # macOS spells the accents in a file's name as two characters.
        *folders, file = unicodedata.normalize("NFC", text).replace("\\", "/").removesuffix(".npz").split("/")
        folders = [folder for folder in folders if folder not in ("", ".")]
        suffix = file[file.rfind(".") :].lower() if file.lower().endswith(SUFFIXES) else ""
        stem = COCO.sub("COCO_", file[: len(file) - len(suffix)])
        return Name(tuple(folders[1:] if folders[:1] == ["images"] else folders), stem, suffix, PADDING.sub("", stem))

    def suffix_fits(self, other: "Name") -> bool:
        return self.suffix == other.suffix or not self.suffix or not other.suffix


class Names:
    """Names to look images up in."""

    def __init__(self, names: Iterable[str]) -> None:
        # By the last folders of their paths, since thousands of photos can have one file name.
        self.ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self.whole: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for text in dict.fromkeys(names):
            name = Name.of(text)
            self.whole[*name.folders, name.short].append(text)
            for n in range(len(name.folders) + 1):
                self.ending[*name.folders[n:], name.short].append(text)

    def fitting(self, image: str) -> list[str]:
        """The names that do not contradict `image`. One of the two may leave out folders, the suffix or zeros."""
        name = Name.of(image)
        path = (*name.folders, name.short)
        shorter = (text for n in range(1, len(path)) for text in self.whole.get(path[n:], ()))
        return [text for text in (*self.ending.get(path, ()), *shorter) if name.suffix_fits(Name.of(text))]

    def best(self, image: str) -> list[str]:
        """Those that fit it best: one, unless it is unknown or ambiguous."""
        ours = Name.of(image)

        def fit(text: str) -> tuple[int, ...]:
            theirs = Name.of(text)
            shared = min(len(ours.folders), len(theirs.folders))
            same = ours.stem == theirs.stem, ours.folders == theirs.folders, ours.suffix == theirs.suffix
            return shared, *same, text == image

        fits = {text: fit(text) for text in self.fitting(image)}
        most = max(fits.values(), default=None)
        return [text for text in fits if fits[text] == most]


def match(
    images: Iterable[str],
    names: Iterable[str],
    where: object,
    photos: Mapping[str, object] | None = None,
    content: Callable[[str], object] = str,
) -> dict[str, str]:
    """For each image that has one, its name among `names`, which are those in `where`.

    Two ids with different `photos` never share a name. Names of equal `content` are no ambiguity.
    """
    index, claims = Names(names), defaultdict[str, list[str]](list)
    for image in images:
        first, *rest = index.best(image) or [""]
        if other := next((text for text in rest if content(text) != content(first)), None):
            raise InputError(
                f"The image {image} could be {first} or {other} in {where}. Give its questions an image id that "
                "names one of them, with its folder and suffix."
            )
        if first:
            claims[first].append(image)

    def differ(a: str, b: str, name: Name) -> bool:
        if photos and a in photos and b in photos:
            return photos[a] != photos[b]
        one, two = Name.of(a), Name.of(b)
        extra = [x.folders[: max(len(x.folders) - len(name.folders), 0)] for x in (one, two)]
        return extra[0] != extra[1] or one.stem != two.stem or not one.suffix_fits(two)

    matched: dict[str, str] = {}
    for text, claimants in claims.items():
        name = Name.of(text)
        exact = next((image for image in claimants if Name.of(image) == name), None)
        kept = [image for image in claimants if not exact or not differ(image, exact, name)]
        for a, b in combinations(kept, 2):
            if differ(a, b, name):
                raise InputError(f"{text} in {where} could be the image {a} or {b}. Name it as its questions do.")
        matched |= dict.fromkeys(kept, text)
    return matched


class Mark(NamedTuple):
    """What is known of an image's content. Any part can be empty."""

    photo: str = ""  # a hash of its file
    thumbnail: str = ""
    regions: str = ""  # a hash

    def __str__(self) -> str:
        return "/".join(self)

    @classmethod
    def of(cls, text: str) -> "Mark":
        return cls(*text.split("/"))


def same_images(
    images: Iterable[str], others: Iterable[str], marks: Callable[[str], Mark], known: Mapping[str, str]
) -> dict[str, str]:
    """For each of `images` that is among `others`, its id there. `marks` is of this store, and `known` of theirs.

    Equal content decides, and failing that the id, unless the two photos look different. Other bytes or other
    regions alone prove nothing, since a photo gets those when it is compressed again.
    """
    # Where nothing was recorded, an id is taken to mean what it does here.
    theirs = {other: Mark.of(known[other]) if other in known else marks(other) for other in sorted(others)}
    by_photo = {mark.photo: other for other, mark in theirs.items() if mark.photo}
    by_regions = {mark.regions: other for other, mark in theirs.items() if mark.regions}
    index, found = Names(theirs), {}

    def is_same(image: str, ours: Mark, other: str) -> bool:
        mark = theirs[other]
        if ours.thumbnail and mark.thumbnail:
            pairs = zip(bytes.fromhex(ours.thumbnail), bytes.fromhex(mark.thumbnail), strict=True)
            return ours.photo == mark.photo or all(abs(a - b) <= ALIKE for a, b in pairs)
        if ours.regions and mark.regions and mark == marks(other):  # One store tells its own images apart.
            return ours.regions == mark.regions
        return ours.regions == mark.regions != "" or Name.of(image).stem == Name.of(other).stem

    for image in images:
        ours = marks(image)
        named = [image] if image in theirs else []
        equal = [by_photo[ours.photo]] if ours.photo in by_photo else []
        twin = by_regions.get(ours.regions)
        if twin and not (ours.photo and theirs[twin].photo):
            equal.append(twin)
        candidates = (other for other in named + index.fitting(image) if is_same(image, ours, other))
        if other := next(candidates, None) or next(iter(equal), None):
            found[image] = other
    return found


def same_content(marks: Mapping[str, Mark], known: Mapping[str, str]) -> dict[str, str]:
    """For each image whose photo or regions are among the `known` ones', its id there."""
    theirs = {other: Mark.of(mark) for other, mark in known.items()}
    by_hash = {key: other for other, mark in theirs.items() for key in (mark.photo, mark.regions) if key}
    seen = [other for other, mark in theirs.items() if mark.thumbnail]
    thumbnails = np.array([[*bytes.fromhex(theirs[other].thumbnail)] for other in seen], np.int16)
    found = {}
    for image, mark in marks.items():
        if other := by_hash.get(mark.photo) or by_hash.get(mark.regions):
            found[image] = other
        elif seen and mark.thumbnail:
            apart = np.abs(thumbnails - np.frombuffer(bytes.fromhex(mark.thumbnail), np.uint8)).max(1)
            found |= {image: seen[apart.argmin()]} if apart.min() <= TWIN else {}
    return found
