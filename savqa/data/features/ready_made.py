"""Scene-Graph-Benchmark's custom_prediction.json: graphs without features, which stand in for the generator's."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from savqa.data.checks import repaired
from savqa.data.features.source import Entry, FeatureFiles, Wanted
from savqa.data.photos import open_photo
from savqa.data.scene import Regions
from savqa.files import read_json

FAINT = 0.05  # A graph lists 80 boxes, however unsure of them it is.


class ReadyMade(FeatureFiles):
    layout = "scene-graph-benchmark"

    def entries(self, wanted: Wanted) -> Iterator[Entry]:
        for folder in dict.fromkeys(path.parent for path in self.paths):
            info, graphs = (read_json(folder / f"custom_{name}.json") for name in ("data_info", "prediction"))
            with self.reading(str(folder / "custom_data_info.json")):
                names = [(n, name) for n, name in enumerate(info["idx_to_files"]) if wanted(name)]
                self.classes, self.predicates = np.array(info["ind_to_classes"]), np.array(info["ind_to_predicates"])
                self.list_labels(self.classes[1:].tolist(), [])
            for index, name in names:
                where = f"{folder / 'custom_prediction.json'}, entry {index}"
                with self.reading(f"{where},"):
                    regions = self._graph(name, where, graphs[str(index)])
                yield name, where, regions

    def _graph(self, name: str, where: str, graph: dict[str, Any]) -> Regions:
        boxes, labels = np.reshape(graph["bbox"], (-1, 4)), np.array(graph["bbox_labels"], int)
        sure = np.array(graph["bbox_scores"])
        kept = (labels > 0) & (sure >= FAINT)
        if photo := self.photo(name):  # The boxes are on the photo as that program resized it.
            size = open_photo(photo).size
            width, height = np.array(size) * min(600 / min(size), 1000 / max(size))
        else:
            repaired("ready-made graphs have no photo, so their image ends where their boxes do", where)
            width, height = boxes[:, 2:].max(0, initial=0) + 1
        names = self.classes[labels[kept]], sure[kept]
        regions = self.regions(where, boxes[kept], (width, height), np.zeros((kept.sum(), 0)), names)
        pairs, relations = np.array(graph["rel_pairs"], int).reshape(-1, 2), np.array(graph["rel_labels"], int)
        scores = np.array(graph["rel_scores"], np.float32)
        linked = kept[pairs].all(1) & (relations > 0) & (scores >= FAINT)
        subject, target = (kept.cumsum() - 1)[pairs[linked]].T
        predicate = [self.vocabulary[word] for word in self.predicates[relations[linked]].tolist()]
        edges = np.stack([subject, predicate, target], 1).astype(np.int32)
        return dataclasses.replace(regions, edges=edges, edge_confidences=scores[linked])
