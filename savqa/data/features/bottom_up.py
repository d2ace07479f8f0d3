"""The bottom-up attention model's .tsv files."""

from pathlib import Path

from savqa.data.features.tsv import Rows, array
from savqa.data.scene import Regions


class BottomUp(Rows):
    layout, columns = "bottom-up", 6

    def parse(self, path: Path, where: str, fields: list[bytes]) -> Regions:
        _, width, height, count, boxes, features = fields
        return self.regions(where, array(boxes, count), (float(width), float(height)), self.vectors(features, count))
