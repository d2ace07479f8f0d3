"""Region features in LXMERT's layout: one tab-separated row an image, arrays in base64."""

import binascii
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

import numpy as np

from savqa.data.scene import MAX_OBJECTS, Regions
from savqa.data.words import Vocabulary
from savqa.errors import InputError
from savqa.files import digest

COLUMNS = "id, height, width, objects_id, objects_conf, attrs_id, attrs_conf, count, boxes, features"


class FeatureFiles:
    """One detector's output. Its two vocabularies lie beside the first file."""

    def __init__(self, paths: Sequence[Path], vocabulary: Vocabulary) -> None:
        for path in paths:
            if not path.is_file():
                raise InputError(f"There is no feature file {path}.")
        self.paths, self.words, self.width = paths, vocabulary.words, 0
        self.labels = [_labels(paths[0].with_name(f"{kind}_vocab.txt")) for kind in ("objects", "attributes")]
        self.names, self.attributes = (np.array([vocabulary[x] for x in part], np.int32) for part in self.labels)

    @property
    def signature(self) -> str:
        """Tells networks apart as far as their files can: by layout, width and labels."""
        return f"lxmert/{self.width}/{digest([sorted(part) for part in self.labels])}"

    def read(self, images: Container[str]) -> Iterator[tuple[str, Regions]]:
        """The regions of `images`, streamed. An image's first row counts."""
        seen = set()
        for path in self.paths:
            with path.open("rb", buffering=1 << 22) as file:
                for number, line in enumerate(file, 1):
                    if line.isspace():
                        continue
                    try:
                        fields = line.rstrip().split(b"\t")
                        if len(fields) != 10:
                            raise ValueError(f"it has {len(fields)} columns, not LXMERT's 10 ({COLUMNS})")
                        image = fields[0].decode("utf-8-sig")
                        if image in images and image not in seen:
                            seen.add(image)
                            yield image, self._regions(fields)
                    except ValueError as error:
                        remedy = "If the download was cut, fetch it again."
                        raise InputError(f"{path}, row {number}, is malformed: {error}. {remedy}") from None

    def _regions(self, fields: list[bytes]) -> Regions:
        height, width, count = float(fields[1]), float(fields[2]), int(fields[7])
        if not (0 < height < np.inf and 0 < width < np.inf and 0 < count <= MAX_OBJECTS):
            raise ValueError(f"{count} regions (the limit is {MAX_OBJECTS}) in an image of {width} by {height}")

        def column(n: int, dtype: str, size: int) -> np.ndarray:
            values = np.frombuffer(binascii.a2b_base64(fields[n]), dtype)
            if not values.size or values.size != count * (size or values.size // count):
                raise ValueError(f"{COLUMNS.split(', ')[n]} has {values.size} values for {count} regions")
            if not np.abs(values).max() <= np.finfo(np.float16).max:
                raise ValueError(f"{COLUMNS.split(', ')[n]} has a value that is not finite in float16")
            return values.reshape(count, -1)

        def labels(n: int, known: np.ndarray) -> np.ndarray:
            ids = column(n, "<i8", 1)
            if ids.min() < 0 or ids.max() >= len(known):
                raise ValueError(f"{COLUMNS.split(', ')[n]} goes past the {len(known)} lines of its vocabulary")
            return known[ids]

        features = column(9, "<f4", self.width)
        self.width = features.shape[1]
        boxes = (column(8, "<f4", 4) / np.array([width, height] * 2, np.float32)).clip(0, 1)
        names, attributes = labels(3, self.names), labels(5, self.attributes)
        confidences = column(4, "<f4", 1), column(6, "<f4", 1)
        return Regions(
            boxes, features.astype(np.float16), names, confidences[0], attributes, confidences[1], self.words
        )


def _labels(path: Path) -> list[str]:
    """One label a line; of comma-separated synonyms, the first."""
    try:
        return [line.split(",")[0].strip() for line in path.read_text("utf-8-sig").rstrip().splitlines()]
    except (OSError, ValueError) as error:
        remedy = "Put the detector's objects_vocab.txt and attributes_vocab.txt beside the feature file."
        raise InputError(f"Cannot read {path} ({error}). {remedy}") from None
