"""GQA's gqa_objects_info.json and its .h5 files; naming any one of them names them all."""

from collections.abc import Iterator

from savqa.data.features.source import Entry, FeatureFiles, Wanted
from savqa.files import read_json


class GQAObjects(FeatureFiles):
    layout = "gqa-objects"

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        import h5py

        info = self.paths[0].with_name("gqa_objects_info.json")
        with self.reading(str(info)):
            rows = [(int(e["file"]), int(e["idx"]), name, e) for name, e in read_json(info).items() if wanted(name)]
        for number in sorted({row[0] for row in rows}):
            path = info.with_name(f"gqa_objects_{number}.h5")
            with self.reading(str(path), lambda error: "truncated file" in str(error)), h5py.File(path) as file:
                for _, row, name, entry in sorted(row for row in rows if row[0] == number):
                    where = f"{path}, row {row}"
                    with self.reading(f"{where},"):
                        boxes, features = (file[key][row, : entry["objectsNum"]] for key in ("bboxes", "features"))
                        regions = self.regions(where, boxes, (entry["width"], entry["height"]), features)
                    yield name, where, regions
