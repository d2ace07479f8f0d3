"""A generator's labels, and the graphs it gives a store's regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from savqa.config import Generator
from savqa.data.scene import BOX_PREDICATES, SIDES, Regions, SceneGraph, iou
from savqa.data.store import Store
from savqa.data.words import QUERIES, Lexicon
from savqa.files import read_json, write_json
from savqa.hardware import CPU, moved
from savqa.scene_graphs.generator import RegionBatch, SceneGraphGenerator


@dataclass(frozen=True)
class Labels:
    """What a generator can say: the detector's labels and those of the training graphs, in alphabetical order."""

    names: Lexicon
    attributes: Lexicon
    predicates: Lexicon
    queries: Lexicon | None = None  # the names and attributes, as the detector's text encoder has them

    @property
    def kinds(self) -> dict[str, Lexicon]:
        return {"names": self.names, "attributes": self.attributes, "predicates": self.predicates}

    @classmethod
    def collect(cls, store: Store, images: Sequence[str], config: Generator) -> "Labels":
        graphs, lexicon = store.split("train").graphs, store.lexicon
        found: dict[str, set[int]] = {"names": set(), "attributes": set(), "predicates": set()}
        for scene in map(graphs.__getitem__, images):
            found["names"].update(scene.names[:, 0].tolist())
            found["attributes"].update(scene.attributes[:, 1].tolist())
            found["predicates"].update(scene.edges[:, 1].tolist())
        detector = store.detector_labels
        words = {kind: {lexicon.words[n] for n in ids} | {*detector.get(kind, ())} for kind, ids in found.items()}
        words["predicates"] -= set() if config.sides else {*SIDES}
        by_text = store.queries if config.queries else None
        queries = by_text and by_text.only(sorted(words["names"] | words["attributes"]))
        return cls(**{kind: lexicon.only(sorted(labels)) for kind, labels in words.items()}, queries=queries)

    def save(self, folder: Path) -> None:
        self.names.plus(self.attributes).plus(self.predicates).save(folder)
        write_json(folder / "labels.json", {kind: lexicon.words for kind, lexicon in self.kinds.items()})
        if self.queries:
            self.queries.save(folder / QUERIES)

    @classmethod
    def load(cls, folder: Path) -> "Labels":
        lexicon, kinds = Lexicon.load(folder), read_json(folder / "labels.json")
        queries = Lexicon.load(folder / QUERIES) if (folder / QUERIES).exists() else None
        return cls(**{kind: lexicon.only(words) for kind, words in kinds.items()}, queries=queries)


class Labelling:
    """A generator at work on regions whose labels are rows of `lexicon`. It matches those with its own by string."""

    def __init__(self, labels: Labels, config: Generator, lexicon: Lexicon, feature_width: int) -> None:
        self.labels, self.config, self.feature_width = labels, config, feature_width
        self.lexicon = lexicon.plus(labels.names).plus(labels.attributes).plus(labels.predicates)
        kinds = labels.kinds.items()
        self.row = {kind: known.rows(lexicon.words) for kind, known in kinds}  # from the regions' words
        self.word = {kind: self.lexicon.ids(known.words) for kind, known in kinds}  # back to `lexicon`

    def model(self) -> SceneGraphGenerator:
        kinds, known = (self.labels.names, self.labels.attributes), self.labels.queries
        names, attributes = (torch.tensor(kind.vectors) for kind in kinds)
        queries = [torch.tensor(known.only(kind.words).vectors) if known else None for kind in kinds]
        predicates = len(self.word["predicates"])
        return SceneGraphGenerator(self.config, names, attributes, predicates, self.feature_width, queries)

    def batch(self, images: Sequence[Regions], asked: np.ndarray | None = None) -> RegionBatch:
        """With the pairs `asked`, or else with every pair."""

        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(regions, field) for regions in images])

        def detected(kind: str, confidences: np.ndarray) -> np.ndarray:
            dense = np.zeros((len(confidences), len(self.word[kind]) + 1), np.float32)
            np.put_along_axis(dense, self.row[kind][joined(kind)], confidences, 1)
            return dense[:, :-1]  # That column took the labels that the generator has never met.

        starts = np.cumsum([0] + [len(regions.boxes) for regions in images])
        if asked is None:
            asked = np.concatenate([a + pairs(b - a) for a, b in pairwise(starts.tolist())])
        arrays = (
            joined("boxes"),
            joined("features"),
            detected("names", joined("confidences")),
            detected("attributes", joined("attribute_confidences")),
            np.concatenate([np.arange(len(regions.boxes), dtype=np.float32) for regions in images]),
            asked,
        )
        return RegionBatch(*map(torch.as_tensor, arrays))

    @torch.no_grad()
    def graph(self, model: SceneGraphGenerator, regions: Regions) -> SceneGraph:
        """Each region's top K names, and the image's most confident attributes and edges."""
        names, attributes, predicates = (x.softmax(-1) for x in model(moved(self.batch([regions]), model.device)))

        def top(x: torch.Tensor, k: int) -> list[np.ndarray]:
            return [part.cpu().numpy() for part in x.topk(min(k, x.shape[-1]))]

        confidences, candidates = top(names[:, : len(self.word["names"])], self.config.candidates)

        def best(x: torch.Tensor, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """The k largest cells, row by row: their values, rows and columns. They lie in the k best rows."""
            among = np.sort(top(x.amax(1), k)[1]) if x.numel() else np.zeros(0, int)
            values, cells = top(x[among].flatten(), k)
            rows, columns = np.divmod(np.sort(cells), max(x.shape[1], 1))
            return values[cells.argsort()], among[rows], columns

        attribute_confidences, owner, attribute = best(attributes, self.config.attributes)
        edge_confidences, pair, predicate = best(predicates[:, 1:], self.config.edges)
        subject, target = pairs(len(regions.boxes))[pair].T
        return SceneGraph(
            regions.boxes,
            self.word["names"][candidates],
            confidences,
            np.stack([owner, self.word["attributes"][attribute]], 1).astype(np.int32),
            np.stack([subject, self.word["predicates"][predicate], target], 1).astype(np.int32),
            attribute_confidences,
            edge_confidences,
            np.zeros(0, np.int32),
            self.lexicon.words,
        )


def is_trained(generator: Path) -> bool:
    """Where there was nothing to train on, the folder has no labels, and the detector's own stand in."""
    return (generator / "labels.json").exists()


def labeller(
    generator: Path, weights: Path, config: Generator, lexicon: Lexicon, feature_width: int
) -> tuple[Lexicon, Callable[[Regions], SceneGraph]]:
    """The graphs' words, which begin with `lexicon`, and the function. `weights` is the generator or one fold of it."""
    if not is_trained(generator):
        return lexicon, lambda regions: plain_graph(regions, lexicon, config)
    labelling = Labelling(Labels.load(generator), config, lexicon, feature_width)
    model = labelling.model().trained(weights, CPU)
    return labelling.lexicon, lambda regions: labelling.graph(model, regions)


def plain_graph(regions: Regions, lexicon: Lexicon, config: Generator) -> SceneGraph:
    """The graph that needs no generator: the detector's labels, with its own edges or those that the boxes suggest."""
    edges, sure = regions.edges, regions.edge_confidences
    if regions.features.shape[1]:  # Only a ready-made graph has no features.
        edges, sure = _box_edges(regions.boxes)
        edges[:, 1] = lexicon.ids(BOX_PREDICATES)[edges[:, 1]]
    owners = np.arange(len(regions.boxes), dtype=np.int32).repeat(regions.attributes.shape[1])
    attributes, given = np.stack([owners, regions.attributes.ravel()], 1), regions.attribute_confidences.ravel()

    def best(confidences: np.ndarray, count: int) -> np.ndarray:
        return np.sort(np.argsort(-confidences, kind="stable")[: min(count, np.count_nonzero(confidences))])

    kept, linked, k = best(given, config.attributes), best(sure, config.edges), config.candidates
    found = regions.boxes, regions.names[:, :k], regions.confidences[:, :k], attributes[kept], edges[linked]
    return SceneGraph(*found, given[kept], sure[linked], np.zeros(0, np.int32), lexicon.words)


def _box_edges(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An edge for each pair, with a place in `BOX_PREDICATES`, the more confident the nearer the two are."""
    a, b = pairs(len(boxes)).T
    x, y = ((boxes[b, :2] + boxes[b, 2:] - boxes[a, :2] - boxes[a, 2:]) / 2).T
    area, overlap = (boxes[:, 2:] - boxes[:, :2]).prod(1), iou(boxes, boxes)[a, b]
    inside = (overlap * (area[a] + area[b]) / (1 + overlap) > 0.8 * area[a]) & (area[b] > 2 * area[a])
    predicate = np.where(inside, 2, np.where(np.abs(x) > np.abs(y), x < 0, 3 + (y < 0)))
    sure = np.where(inside, 0.5, 0.5 * (overlap < 0.3)) * np.exp(-np.hypot(x, y))
    return np.stack([a, predicate, b], 1).astype(np.int32), sure.astype(np.float32)


def pairs(regions: int) -> np.ndarray:
    return np.argwhere(~np.eye(regions, dtype=bool))
