"""Questions and their graphs to one batch for SelfGraphVQA: one node an object, and one edge a linked pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torch import as_tensor as tensor

from savqa.data.scene import SceneGraph, iou
from savqa.data.words import first_seen
from savqa.models.layout import positions
from savqa.models.packed import Packed

SAME_OBJECT = 0.5  # IoU


@dataclass(frozen=True)
class Text:
    """A batch's words as a question encoder takes them."""

    labels: Tensor  # [label, width] word vectors, or BERT's [label, piece]
    questions: Tensor  # [question, token, width], or BERT's [question, piece]
    real: Tensor  # [question, token], False on padding


@dataclass(frozen=True)
class Bag:
    """Weighted labels to add up."""

    owners: Tensor  # [item]: a node or an edge
    labels: Tensor  # [item]: a row of the batch's labels
    weights: Tensor  # [item]


@dataclass(frozen=True)
class GATBatch:
    text: Text
    graphs: int  # one for each question; with a second view, those graphs follow in the same order
    graph: Tensor  # [node]: whose it is
    boxes: Tensor  # [node, 4]
    names: Bag
    attributes: Bag
    edges: Tensor  # [2, edge]: subject and object
    predicates: Bag
    regions: Any = None  # with the link regulariser, what the generator takes
    extra: Sequence[str] = ()  # answers beyond the list: the classifier can give none


@dataclass(frozen=True)
class Correspondence:
    """How a batch's two views relate. Index matrices are [view, question, slot], padded with -1."""

    nodes: Tensor  # every node, of the questions with nodes in both views
    matched: Tensor  # the nodes that show one object, slot by slot, of the questions with two or more such
    node_count: int  # in both views
    matched_count: int


def collate(
    questions: Sequence[np.ndarray],
    scenes: Sequence[SceneGraph],
    spell: Callable[[np.ndarray, Sequence[np.ndarray]], Text],
    every_predicate: np.ndarray,
) -> GATBatch:
    """`spell` turns word numbers into what the encoder takes. `every_predicate` become the batch's first labels."""
    graph = Packed(scenes)
    kinds = [every_predicate, graph.names[:, 1], graph.attributes[:, 1], graph.edges[:, 1]]
    distinct, place = first_seen(np.concatenate(kinds))
    _, names, attributes, predicates = np.split(place, np.cumsum([len(kind) for kind in kinds[:-1]]))
    pairs, edge = np.unique(graph.edges[:, 0] * len(graph) + graph.edges[:, 2], return_inverse=True)
    shares = graph.edge_confidences / np.bincount(edge, graph.edge_confidences)[edge].clip(1e-12)

    def bag(owners: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Bag:
        return Bag(tensor(owners), tensor(labels), tensor(weights.astype(np.float32)))

    return GATBatch(
        text=spell(distinct, questions),
        graphs=len(scenes),
        graph=tensor(graph.question),
        boxes=tensor(graph.boxes),
        names=bag(graph.names[:, 0], names, graph.confidences),
        attributes=bag(graph.attributes[:, 0], attributes, graph.attribute_confidences),
        edges=tensor(np.stack(np.divmod(pairs, max(len(graph), 1)))),
        predicates=bag(edge, predicates, shares),
    )


def padded(rows: Sequence[Sequence[int] | np.ndarray]) -> np.ndarray:
    """[row, longest], filled up with -1."""
    lengths = np.array([len(row) for row in rows], np.int64)
    matrix = np.full((len(rows), lengths.max(initial=1)), -1)
    matrix[np.arange(len(rows)).repeat(lengths), positions(lengths)] = np.concatenate([[], *rows])
    return matrix


def same_objects(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[2, match]: the boxes of two views, in one frame, that overlap each other more than any other."""
    if not (len(a) and len(b)):
        return np.zeros((2, 0), np.int64)
    overlap = iou(a, b)
    first, second = np.arange(len(a)), overlap.argmax(1)
    mutual = (overlap.argmax(0)[second] == first) & (overlap.max(1) >= SAME_OBJECT)
    return np.stack([first[mutual], second[mutual]])


def correspond(frames: Sequence[np.ndarray]) -> tuple[Correspondence, np.ndarray]:
    """From each graph's boxes in the original frame, anchors first. Also each node's twin in the other view, or -1."""
    counts = np.array([len(boxes) for boxes in frames]).reshape(2, -1)
    starts = (counts.cumsum() - counts.ravel()).reshape(2, -1)
    both = np.flatnonzero(counts.all(0)).tolist()
    nodes = [starts[view, n] + np.arange(counts[view, n]) for view in (0, 1) for n in both]
    matches = [starts[:, n, None] + same_objects(frames[n], frames[counts.shape[1] + n]) for n in both]
    twins = np.full(counts.sum(), -1)
    for match in matches:
        twins[match] = match[::-1]
    matched = [match[view] for view in (0, 1) for match in matches if match.shape[1] > 1]
    everyone, pairs = (tensor(np.stack(np.split(padded(rows), 2))) for rows in (nodes, matched))
    return Correspondence(everyone, pairs, sum(map(len, nodes)), sum(map(len, matched))), twins
