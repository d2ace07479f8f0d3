"""LXMERT's .tsv files, with two vocabularies beside the first."""

from pathlib import Path
from typing import Any

import numpy as np

from savqa.data.features.source import Malformed
from savqa.data.features.tsv import Rows, array
from savqa.data.scene import Regions
from savqa.exceptions import InputError


class LXMERT(Rows):
    layout, columns = "lxmert", 10

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        names, attributes = (_labels(self.paths[0].parent / f"{kind}_vocab.txt") for kind in ("objects", "attributes"))
        self.list_labels(names, attributes)
        self.known = np.array(names), np.array(attributes)

    def parse(self, path: Path, where: str, fields: list[bytes]) -> Regions:
        _, height, width, *labels, count, boxes, features = fields
        labelled = []
        for known, encoded, confidences in zip(self.known, labels[::2], labels[1::2], strict=True):
            ids = array(encoded, count, "<i8")
            if ids.min() < 0 or ids.max() >= len(known):
                raise Malformed(f"a label goes past the {len(known)} lines of its vocabulary")
            labelled.append((known[ids], array(confidences, count)))
        size = float(width), float(height)
        return self.regions(where, array(boxes, count), size, self.vectors(features, count), *labelled)


def _labels(path: Path) -> list[str]:
    """One label a line; of comma-separated synonyms, the first."""
    try:
        return [line.split(",")[0].strip() for line in path.read_text("utf-8-sig").rstrip().splitlines()]
    except (OSError, ValueError):
        remedy = "Put the detector's objects_vocab.txt and attributes_vocab.txt beside the feature file."
        raise InputError(f"{path} is missing, or is not UTF-8 text. {remedy}") from None
