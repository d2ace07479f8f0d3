"""What every source of regions shares."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from savqa.data.checks import MAX_OBJECTS, repaired
from savqa.data.scene import Regions
from savqa.data.words import Vocabulary
from savqa.exceptions import InputError
from savqa.files import digest

Labelled = tuple[Any, Any]  # labels as text, and their confidences; each [region] or [region, k]
Wanted = Callable[[str], bool]  # of an image's name
Entry = tuple[str, str, Regions]  # an image's name, where it stands, and its regions
CUT = "The file is cut short: download or copy it again."
FAULTS = (OSError, ValueError, LookupError, TypeError, AttributeError, EOFError, BadZipFile, zlib.error)
SLACK = 0.05  # of an image's side, by which a box may be off


class Malformed(ValueError):
    """Says in words what is wrong with one image's regions."""


class Source:
    """One network's output, checked and numbered by one list of words."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.widths: dict[str, int] = {}  # of a region's features, names and attributes
        self.labels: dict[str, dict[str, None]] = {"names": {}, "attributes": {}}  # that the network can give
        self.listed: str | None = None

    def signature(self, layout: str) -> str:
        return "/".join(filter(None, [layout, str(self.widths.get("features")), self.listed]))

    def list_labels(self, names: Sequence[str], attributes: Sequence[str]) -> None:
        self.listed = digest([sorted(names), sorted(attributes)])
        self._ids("names", names)
        self._ids("attributes", attributes)

    def regions(
        self,
        where: object,
        boxes: Any,
        size: tuple[float, float],
        features: np.ndarray,
        names: Labelled | None = None,
        attributes: Labelled | None = None,
    ) -> Regions:
        """One image's regions. `size` is its width and height."""
        shares, count = _shares(where, np.asarray(boxes, np.float32), size), len(features)
        if len(shares) != count or features.ndim != 2:
            raise Malformed(f"it has {len(shares)} boxes, and features of shape {features.shape}")
        widths, labelled = {"features": features.shape[1]}, []
        for kind, given in (("names", names), ("attributes", attributes)):
            labels, sure = (np.asarray(part) for part in given or (np.zeros((count, 0)),) * 2)
            if len(labels) != count or labels.shape != sure.shape:
                raise Malformed(f"it has {kind} of shape {labels.shape} and confidences {sure.shape} for {count} boxes")
            widths[kind] = labels.shape[1] if labels.ndim > 1 else 1
            ids = self._ids(kind, labels.ravel().tolist())
            labelled += [part.reshape(count, widths[kind]) for part in (ids, sure.astype(np.float32))]
        if not all(np.abs(x).max(initial=0) <= np.finfo(np.float16).max for x in (features, *labelled[1::2])):
            raise Malformed("it has a value that is not finite in float16")
        for kind, width in widths.items() if count else ():
            if self.widths.setdefault(kind, width) != width:
                raise Malformed(f"its {kind} are {width} wide, and those before it {self.widths[kind]}")
        ids, confidences, more_ids, more_confidences = labelled
        return Regions(
            shares, features.astype(np.float16), ids, confidences, more_ids, more_confidences, self.vocabulary.words
        )

    def _ids(self, kind: str, labels: Sequence[str]) -> np.ndarray:
        new = dict.fromkeys(label for label in labels if label not in self.labels[kind])
        if odd := [label for label in new if not isinstance(label, str)]:
            raise Malformed(f"one of its {kind} is {odd[0]!r}, and a label is text")
        self.labels[kind].update(new)
        return np.array([self.vocabulary[label] for label in labels], np.int32)


def _shares(where: object, boxes: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    if not all(0 < side < np.inf for side in size):
        raise Malformed(f"its image is {size[0]:g} by {size[1]:g}")
    if boxes.size and (boxes.shape[-1] != 4 or not np.isfinite(boxes).all()):
        raise Malformed("a box is not four finite numbers")
    boxes = boxes.reshape(-1, 4)
    if len(boxes) > MAX_OBJECTS:
        raise Malformed(f"it has {len(boxes):,} regions, and the limit is {MAX_OBJECTS}")
    if min(size) > 2 and 0 < boxes.max(initial=0) <= 1 + SLACK:
        repaired("images have their boxes as shares of the image, which are read as such", where)
        size = (1, 1)
    shares = boxes / np.array(size * 2, np.float32)
    if (backwards := (shares[:, 2:] < shares[:, :2] - 0.01).any(1)).any():
        box = ", ".join(f"{value:g}" for value in boxes[backwards][0])
        raise Malformed(f"the box {box} has a negative size. Boxes are x1, y1, x2, y2, and not x, y, w, h")
    if shares.max(initial=0) > 2:
        raise Malformed(f"its boxes reach {boxes.max():g}, far outside an image of {size[0]:g} by {size[1]:g}")
    if np.abs(shares - 0.5).max(initial=0) > 0.5 + SLACK:
        repaired("images have boxes that reach outside them, which are clipped", where)
    return shares.clip(0, 1)


class FeatureFiles(Source):
    """The files of one layout. `photo` finds a name's photo, for the layouts that lack its size."""

    layout: str

    def __init__(self, paths: Sequence[Path], vocabulary: Vocabulary, photo: Callable[[str], Path | None]) -> None:
        super().__init__(vocabulary)
        self.paths, self.photo = paths, photo

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        raise NotImplementedError

    def read(self, wanted: Wanted) -> Iterator[tuple[str, Regions]]:
        """The regions of the wanted names: streamed, and each once."""
        seen: dict[str, tuple[str, np.ndarray]] = {}
        for name, where, regions in self.entries(wanted):
            middle = regions.boxes.sum(0) / max(len(regions.boxes), 1)
            if name not in seen:
                seen[name] = where, middle
                yield name, regions
            elif np.allclose(middle, seen[name][1], atol=0.02):
                repaired("images have their regions twice, and the first count", where)
            else:
                raise InputError(
                    f"The image {name} has some regions in {seen[name][0]}, and others in {where}. Keep one, or give "
                    "the two images ids of their own."
                )

    def fault(self, where: str, error: Exception, cut: bool = False) -> InputError:
        if isinstance(error, OSError) and error.errno:
            return InputError(f"Cannot read {where}: it is missing, or closed to you.")
        cause = str(error) if isinstance(error, Malformed) else f"it does not follow the {self.layout} layout"
        if isinstance(error, KeyError):
            cause = f"it lacks {error}"
        return InputError(f"{where} is malformed: {cause}. {CUT if cut else 'docs/data.md has the layouts.'}")

    @contextmanager
    def reading(self, where: str, is_cut: Callable[[Exception], bool] = lambda _: False) -> Iterator[None]:
        try:
            yield
        except FAULTS as error:
            raise self.fault(where, error, is_cut(error)) from None
