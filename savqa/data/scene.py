"""What is known of one image: its scene graph and its regions."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from savqa.data.words import Vocabulary

type Rows = Sequence[Any] | np.ndarray
SIDES = ("to the left of", "to the right of")
BOX_PREDICATES = (*SIDES, "on", "above", "below")  # that boxes alone suggest


@dataclass(frozen=True)
class SceneGraph:
    """An annotated or a predicted graph. Names, attributes and predicates are positions in `words`."""

    boxes: np.ndarray  # [object, 4]: left, top, right and bottom, as shares of the image
    names: np.ndarray  # [object, K]: the SuperNode, likeliest first; an annotated graph has K = 1
    confidences: np.ndarray  # [object, K]
    attributes: np.ndarray  # [attribute, 2]: object, attribute
    edges: np.ndarray  # [edge, 3]: subject, predicate, object
    attribute_confidences: np.ndarray  # [attribute]
    edge_confidences: np.ndarray  # [edge]
    context: np.ndarray  # [word]: the location and the weather, where the graph has them
    words: Sequence[str] = field(repr=False)

    @classmethod
    def annotated(
        cls,
        words: Sequence[str],
        boxes: Rows = (),
        names: Rows = (),
        attributes: Rows = (),
        edges: Rows = (),
        context: Rows = (),
    ) -> "SceneGraph":
        return cls(
            np.array(boxes, np.float32).reshape(-1, 4),
            np.array(names, np.int32).reshape(-1, 1),
            np.ones((len(names), 1), np.float32),
            np.array(attributes, np.int32).reshape(-1, 2),
            np.array(edges, np.int32).reshape(-1, 3),
            np.ones(len(attributes), np.float32),
            np.ones(len(edges), np.float32),
            np.array(context, np.int32),
            words,
        )

    def context_as_objects(self) -> "SceneGraph":
        """The graph with its location and its weather as objects that fill the image."""
        if not len(self.context):
            return self
        k = self.names.shape[1]
        return dataclasses.replace(
            self,
            boxes=np.concatenate([self.boxes, np.tile(np.array([0, 0, 1, 1], np.float32), (len(self.context), 1))]),
            names=np.concatenate([self.names, self.context[:, None].repeat(k, 1)]),
            confidences=np.concatenate([self.confidences, np.eye(1, k, dtype=np.float32).repeat(len(self.context), 0)]),
            context=self.context[:0],
        )

    def renumbered(self, vocabulary: Vocabulary) -> "SceneGraph":
        """The same graph in another list of words, which gains those that it lacks."""
        labels = [self.names.copy(), self.attributes.copy(), self.edges.copy(), self.context.copy()]
        for ids in (labels[0], labels[1][:, 1], labels[2][:, 1], labels[3]):
            ids.flat = [vocabulary[self.words[n]] for n in ids.ravel().tolist()]
        names, attributes, edges, context = labels
        return dataclasses.replace(
            self, names=names, attributes=attributes, edges=edges, context=context, words=vocabulary.words
        )

    def name(self, n: int) -> str:
        return self.words[self.names[n, 0]]

    def attributes_of(self, n: int) -> list[str]:
        return [self.words[attribute] for owner, attribute in self.attributes if owner == n]


@dataclass(frozen=True)
class Regions:
    """A detector's view of an image. Nothing in it is annotated."""

    boxes: np.ndarray  # [region, 4], as in `SceneGraph`
    features: np.ndarray  # [region, width], float16
    names: np.ndarray  # [region, k]
    confidences: np.ndarray  # [region, k]
    attributes: np.ndarray  # [region, k]
    attribute_confidences: np.ndarray  # [region, k]; 0 where the detector gave none
    words: Sequence[str] = field(repr=False)
    edges: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.int32))  # of a ready-made graph
    edge_confidences: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    @classmethod
    def none(cls, width: int) -> "Regions":
        labels, confidences = np.zeros((0, 1), np.int32), np.zeros((0, 1), np.float32)
        boxes, features = np.zeros((0, 4), np.float32), np.zeros((0, width), np.float16)
        return cls(boxes, features, labels, confidences, labels, confidences, [])

    def renumbered(self, vocabulary: Vocabulary) -> "Regions":
        number = np.vectorize(lambda n: vocabulary[self.words[n]], [np.int32])
        return dataclasses.replace(
            self, names=number(self.names), attributes=number(self.attributes), words=vocabulary.words
        )


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of every pair: [n, 4] and [m, 4] give [n, m]."""
    a, b = a[:, None], b[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared
    return shared / np.maximum(union, 1e-9)


def match(boxes: np.ndarray, true_boxes: np.ndarray, threshold: float = 0.5) -> np.ndarray:
    """For each box, the true box it overlaps most, or -1 where that IoU is below the threshold."""
    if not len(true_boxes):
        return np.full(len(boxes), -1)
    overlap = iou(boxes, true_boxes)
    return np.where(overlap.max(1) >= threshold, overlap.argmax(1), -1)


def suppress(boxes: np.ndarray, scores: np.ndarray, count: int, overlap: float) -> list[int]:
    """Non-maximum suppression: the best `count` boxes whose IoU with every better one is below `overlap`."""
    order, kept = np.argsort(-scores, kind="stable"), list[int]()
    while len(order) and len(kept) < count:
        kept.append(int(order[0]))
        order = order[1:][iou(boxes[order[:1]], boxes[order[1:]])[0] < overlap]
    return kept
