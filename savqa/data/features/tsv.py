"""The layouts with one tab-separated row an image, and arrays in base64."""

import binascii
import json
from abc import abstractmethod
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

import numpy as np

from savqa.data.features.source import Source
from savqa.data.photos import bare_id
from savqa.data.scene import Regions
from savqa.data.words import Vocabulary
from savqa.errors import InputError


class Rows(Source):
    columns: int

    def __init__(self, paths: Sequence[Path], vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.paths = paths

    @abstractmethod
    def parse(self, path: Path, image: str, fields: list[bytes]) -> Regions: ...

    def read(self, images: Container[str]) -> Iterator[tuple[str, Regions]]:
        """An image's first whole row counts. The released files hold broken rows whose image comes again."""
        seen, whole, broken = set(), set(), dict[str, str]()
        for path in self.paths:
            for number, line in rows(path):
                fields = line.rstrip().split(b"\t")
                image = _id(fields[0])
                wanted = image in images and image not in seen
                try:
                    if len(fields) != self.columns:
                        raise ValueError(
                            f"it has {len(fields)} columns, and the {self.layout} layout has {self.columns}"
                        )
                    # A row without its line end may be where a download was cut.
                    regions = self.parse(path, image, fields) if wanted or not line.endswith(b"\n") else None
                except (ValueError, KeyError, TypeError) as error:
                    broken.setdefault(image, f"{path}, row {number}, is malformed: {error}.")
                    continue
                whole.add(image)
                if wanted and regions:
                    seen.add(image)
                    yield image, regions
        for image, message in broken.items():
            if image not in whole:
                raise InputError(f"{message} If the download was cut, fetch it again.")


class BottomUp(Rows):
    layout, columns = "bottom-up", 6

    def parse(self, path: Path, image: str, fields: list[bytes]) -> Regions:
        _, width, height, count, boxes, features = fields
        return self.regions(_array(boxes, count), (float(width), float(height)), _array(features, count))


class LXMERT(Rows):
    """Its two vocabularies lie beside the first file."""

    layout, columns = "lxmert", 10

    def __init__(self, paths: Sequence[Path], vocabulary: Vocabulary) -> None:
        super().__init__(paths, vocabulary)
        names, attributes = (_vocabulary(paths[0].with_name(f"{kind}_vocab.txt")) for kind in ("objects", "attributes"))
        self.list_labels(names, attributes)
        self.known = np.array(names), np.array(attributes)

    def parse(self, path: Path, image: str, fields: list[bytes]) -> Regions:
        _, height, width, *labels, count, boxes, features = fields
        labelled = []
        for known, encoded, confidences in zip(self.known, labels[::2], labels[1::2], strict=True):
            ids = _array(encoded, count, "<i8")
            if ids.min() < 0 or ids.max() >= len(known):
                raise ValueError(f"a label goes past the {len(known)} lines of its vocabulary")
            labelled.append((known[ids], _array(confidences, count)))
        return self.regions(_array(boxes, count), (float(width), float(height)), _array(features, count), *labelled)


class VinVL(Rows):
    """features.tsv, with the labels and boxes in the predictions.tsv beside it."""

    layout, columns = "vinvl", 3
    PLACE = 6  # last values of a feature vector, which describe its box

    def __init__(self, paths: Sequence[Path], vocabulary: Vocabulary) -> None:
        super().__init__(paths, vocabulary)
        self.offsets: dict[tuple[Path, str], int] = {}
        for path in paths:
            if not (predictions := path.with_name("predictions.tsv")).is_file():
                raise InputError(f"{path} has VinVL's 3 columns, and needs its predictions.tsv beside it.")
            with predictions.open("rb") as file:
                for line in file:
                    self.offsets.setdefault((path, _id(line.partition(b"\t")[0])), file.tell() - len(line))

    def parse(self, path: Path, image: str, fields: list[bytes]) -> Regions:
        if (path, image) not in self.offsets:
            raise ValueError(f"predictions.tsv has no image {image}")
        with path.with_name("predictions.tsv").open("rb") as file:
            file.seek(self.offsets[path, image])
            found = json.loads(file.readline().partition(b"\t")[2])
        features, place = np.split(_array(fields[2], fields[1]), [-self.PLACE], 1)
        objects = found if isinstance(found, list) else found["objects"]
        boxes = np.array([item["rect"] for item in objects], np.float32).reshape(-1, 4)
        if isinstance(found, list):  # No size is given, but the features end in the boxes as shares of it.
            width, height = np.round(boxes[:, 2:].max(0) / place[:, 2:4].max(0)).tolist()
        else:
            width, height = float(found["image_w"]), float(found["image_h"])
        names = [item["class"] for item in objects], [item["conf"] for item in objects]
        return self.regions(boxes, (width, height), features, names)


def rows(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb", buffering=1 << 22) as file:
        yield from ((number, line) for number, line in enumerate(file, 1) if not line.isspace())


def _id(field: bytes) -> str:
    return bare_id(field[:200].decode("utf-8-sig", "replace"))


def _array(field: bytes, count: bytes, dtype: str = "<f4") -> np.ndarray:
    values = np.frombuffer(binascii.a2b_base64(field), dtype)
    if int(count) < 1 or not values.size or values.size % int(count):
        raise ValueError(f"a column has {values.size} values for {int(count)} regions")
    return values.reshape(int(count), -1)


def _vocabulary(path: Path) -> list[str]:
    """One label a line; of comma-separated synonyms, the first."""
    try:
        return [line.split(",")[0].strip() for line in path.read_text("utf-8-sig").rstrip().splitlines()]
    except (OSError, ValueError) as error:
        remedy = "Put the detector's objects_vocab.txt and attributes_vocab.txt beside the feature file."
        raise InputError(f"Cannot read {path} ({error}). {remedy}") from None
