"""Questions and their graphs to one batch for SelfGraphVQA: one node an object, and one edge a linked pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from torch import Tensor
from torch import as_tensor as tensor

from savqa.data.examples import Example
from savqa.data.scene import SceneGraph, iou
from savqa.data.words import Lexicon, first_seen
from savqa.models.interface import Setup
from savqa.models.layout import positions
from savqa.models.packed import Packed
from savqa.models.selfgraph.bert import WordPieces
from savqa.scene_graphs.labels import Labelling, Labels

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
class Correspondence:
    """How a batch's two views relate. Index matrices are [view, question, slot], padded with -1."""

    nodes: Tensor  # every node, of the questions with nodes in both views
    matched: Tensor  # the nodes that show one object, slot by slot, of the questions with two or more such
    node_count: int  # in both views
    matched_count: int


@dataclass(frozen=True)
class GATBatch:
    text: Text
    views: int  # With two, the second view's graphs follow the first's, in the same order.
    graph: Tensor  # [node]: whose it is
    boxes: Tensor  # [node, 4]
    names: Bag
    attributes: Bag
    edges: Tensor  # [2, edge]: subject and object
    predicates: Bag
    regions: Any = None  # with the link regulariser, what the generator takes
    correspondence: Correspondence | None = None
    links: Tensor | None = None  # [2, pair]: rows of the generator's pairs that join the same two objects


class Batcher:
    """It takes BERT's word pieces and its generator's labels from the run's folder, where the model has those."""

    def __init__(self, setup: Setup) -> None:
        self.setup, own = setup, setup.config.selfgraph
        self.pieces = WordPieces(setup.folder / "bert") if own.encoder == "bert" else None
        self.labelling = lru_cache(1)(self._labelling)

    def __call__(
        self, examples: Sequence[Example], others: Sequence[Example] = (), frames: Sequence[np.ndarray] = ()
    ) -> GATBatch:
        """`others` are the same examples in a second view, and `frames` their boxes on the original photo."""
        lexicon, both = examples[0].lexicon, [*examples, *others]
        scenes, questions = [e.scene.context_as_objects() for e in both], [e.tokens for e in examples]
        labelling = self.labelling(lexicon) if self.setup.config.selfgraph.link else None
        predicates = labelling.word["predicates"] if labelling else lexicon.ids(())
        batch = collate(
            questions, scenes, partial(self._spell, labelling.lexicon if labelling else lexicon), predicates
        )
        pairs = batch.edges.numpy().T
        if others:
            correspondence, twins = correspond([*(scene.boxes for scene in scenes[: len(examples)]), *frames])
            # After the edges, the generator gets each as the other view shows it, where that has both ends.
            twinned = np.flatnonzero((twins[pairs] >= 0).all(1))
            links = tensor(np.stack([twinned, len(pairs) + np.arange(len(twinned))]))
            batch = replace(batch, correspondence=correspondence, links=links)
            pairs = np.concatenate([pairs, twins[pairs[twinned]]])
        if not labelling:
            return batch
        regions = [e.regions for e in both if len(e.regions.boxes)] or [both[0].regions]
        return replace(batch, regions=labelling.batch(regions, pairs))

    def spell(self, labels: Sequence[str]) -> Tensor:
        """Any labels, as `Text` has a batch's."""
        if self.pieces:
            return tensor(padded([self.pieces.label(label) for label in labels]))
        return tensor(self.setup.lexicon.lookup(labels))

    def _labelling(self, lexicon: Lexicon) -> Labelling:
        setup = self.setup
        return Labelling(Labels.load(setup.folder / "generator"), setup.config.generator, lexicon, setup.feature_width)

    def _spell(self, lexicon: Lexicon, labels: np.ndarray, questions: Sequence[np.ndarray]) -> Text:
        words, vectors = lexicon.words, lexicon.vectors
        if not self.pieces:
            tokens = padded(questions)
            return Text(tensor(vectors[labels]), tensor(vectors[tokens]), tensor(tokens >= 0))
        tokens = padded([self.pieces.question(words[n] for n in question) for question in questions])
        return Text(tensor(padded([self.pieces.label(words[n]) for n in labels])), tensor(tokens), tensor(tokens >= 0))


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
        views=len(scenes) // len(questions),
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
