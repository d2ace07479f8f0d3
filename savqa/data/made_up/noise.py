"""Between true and predicted graphs, in both directions."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from savqa.data.scene import SIDES, SceneGraph, iou
from savqa.data.words import Lexicon


def keep(scene: SceneGraph, objects: np.ndarray) -> SceneGraph:
    """The graph of `objects`, in that order. One that is listed twice gets two copies of its attributes and edges."""
    owner, attribute = np.nonzero(objects[:, None] == scene.attributes[:, 0])
    subject, edge = np.nonzero(objects[:, None] == scene.edges[:, 0])
    target, n = np.nonzero(objects[:, None] == scene.edges[edge, 2])
    return dataclasses.replace(
        scene,
        boxes=scene.boxes[objects],
        names=scene.names[objects],
        confidences=scene.confidences[objects],
        attributes=np.stack([owner, scene.attributes[attribute, 1]], 1),
        attribute_confidences=scene.attribute_confidences[attribute],
        edges=np.stack([subject[n], scene.edges[edge[n], 1], target], 1),
        edge_confidences=scene.edge_confidences[edge[n]],
    )


def thin(scene: SceneGraph, share: float, rng: np.random.Generator) -> SceneGraph:
    """The graph without a share of its edges. Left and right stay, as nobody annotates those by hand."""
    kept = rng.random(len(scene.edges)) >= share
    kept[~kept] = [scene.words[n] in SIDES for n in scene.edges[~kept, 1].tolist()]
    return dataclasses.replace(scene, edges=scene.edges[kept], edge_confidences=scene.edge_confidences[kept])


def sample_world(scene: SceneGraph, rng: np.random.Generator) -> SceneGraph:
    """One definite graph that a predicted one allows: duplicates gone, and every label drawn by its confidence."""
    order = np.argsort(-scene.confidences[:, 0], kind="stable")
    overlap = np.triu(iou(scene.boxes[order], scene.boxes[order]) > 0.5, 1)
    scene = keep(scene, order[~overlap.any(0) & (rng.random(len(order)) < 0.7)])
    chosen = (np.log(scene.confidences + 1e-9) + rng.gumbel(size=scene.names.shape)).argmax(1)
    attributes = scene.attributes[rng.random(len(scene.attributes)) < scene.attribute_confidences]
    edges = scene.edges[rng.random(len(scene.edges)) < 2 * scene.edge_confidences]
    return SceneGraph.annotated(
        scene.words, scene.boxes, scene.names[np.arange(len(chosen)), chosen], attributes, edges
    )


class Corrupter:
    """Spoils a true graph as a detector would: missed and doubled objects, doubtful names, wrong attributes."""

    def __init__(self, near: Mapping[str, Sequence[str]], lexicon: Lexicon, candidates: int) -> None:
        self.candidates, width = candidates, max([3, candidates, *map(len, near.values())])
        self.near = np.arange(len(lexicon.words))[:, None].repeat(width, 1)
        for label, others in near.items():
            self.near[lexicon.index[label], : len(others)] = lexicon.ids(others)

    def __call__(self, scene: SceneGraph, rng: np.random.Generator) -> SceneGraph:
        scene = keep(scene, np.arange(len(scene.boxes)).repeat(rng.choice(3, len(scene.boxes), p=[0.15, 0.55, 0.3])))
        count, k = len(scene.boxes), self.candidates
        names = np.concatenate([scene.names[:, :1], rng.permuted(self.near[scene.names[:, 0]], axis=1)[:, : k - 1]], 1)
        # The true name tends to be the likeliest, and some belief is left over for no candidate at all.
        confidences = rng.dirichlet([1.5, *[0.35] * k], count)[:, :k].astype(np.float32)
        order = np.argsort(-confidences, 1)
        wrong = np.stack([scene.attributes[:, 0], self.near[scene.attributes[:, 1], rng.integers(3)]], 1)
        doubt, edges = rng.beta(1.5, 1.5, len(wrong)), rng.random(len(scene.edges)) < 0.5
        size = np.tile(scene.boxes[:, 2:] - scene.boxes[:, :2], 2)
        return dataclasses.replace(
            scene,
            boxes=(scene.boxes + size * rng.normal(0, 0.08, (count, 4))).clip(0, 1).astype(np.float32),
            names=np.take_along_axis(names, order, 1),
            confidences=np.take_along_axis(confidences, order, 1),
            attributes=np.concatenate([scene.attributes, wrong]),
            attribute_confidences=np.concatenate([doubt, (1 - doubt) * rng.random(len(wrong))]).astype(np.float32),
            edges=scene.edges[edges],
            edge_confidences=rng.beta(2, 3, edges.sum()).astype(np.float32),
        )
