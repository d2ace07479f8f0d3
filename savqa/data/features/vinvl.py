"""VinVL's features.tsv, with the labels and boxes in the predictions.tsv beside it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from savqa.data.checks import MAX_PIXELS
from savqa.data.features.source import SLACK, Malformed
from savqa.data.features.tsv import Rows, row_name
from savqa.data.photos import open_photo
from savqa.data.scene import Regions
from savqa.exceptions import InputError
from savqa.files import Nesting

PLACE = 6  # The released vectors end in so many values, of which the first four are the box as shares.
RELEASED = 2048 + PLACE


class VinVL(Rows):
    layout, columns = "vinvl", 3

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.offsets: dict[tuple[Path, str], int] = {}
        for path in self.paths:
            if not (predictions := path.with_name("predictions.tsv")).is_file():
                raise InputError(f"{path} has VinVL's 3 columns, and needs its predictions.tsv beside it.")
            with predictions.open("rb") as file:
                for line in file:
                    self.offsets.setdefault((path, row_name(line.partition(b"\t")[0])), file.tell() - len(line))

    def parse(self, path: Path, where: str, fields: list[bytes]) -> Regions:
        name, features = row_name(fields[0]), self.vectors(fields[2], fields[1])
        if (path, name) not in self.offsets:
            raise Malformed(f"predictions.tsv has no image {name}")
        with (predictions := path.with_name("predictions.tsv")).open("rb") as file:
            file.seek(self.offsets[path, name])
            line = file.readline()
        with self.reading(f"{predictions}, image {name},", lambda _: not line.rstrip().endswith((b"}", b"]"))):
            Nesting(predictions).check(line)
            found = json.loads(line.partition(b"\t")[2])
            objects = found if isinstance(found, list) else found["objects"]
            boxes = np.array([item["rect"] for item in objects], np.float32).reshape(-1, 4)
            names = [item["class"] for item in objects], [item["conf"] for item in objects]
            size = None if isinstance(found, list) else (float(found["image_w"]), float(found["image_h"]))
        if len(boxes) == len(features) and features.shape[1] > PLACE:
            place = features[:, -PLACE:][:, :4]
            with np.errstate(all="ignore"):
                width, height = size or np.round(boxes[:, 2:].max(0) / place[:, 2:].max(0)).tolist()
                is_place = np.allclose(place, boxes / ([width, height] * 2), atol=SLACK)
            if is_place or features.shape[1] == RELEASED:
                features, size = features[:, :-PLACE], (width, height)
        if not size and (photo := self.photo(name)):
            size = open_photo(photo, MAX_PIXELS).size
        if not size:
            raise Malformed("predictions.tsv lacks its image_w and image_h, and there is no photo to tell them")
        return self.regions(where, boxes, size, features, names)
