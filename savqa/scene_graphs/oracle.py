"""Annotations mixed into graphs on purpose: SA-VQA's Table 3, and what its published code does. Scores say so."""

import dataclasses
from pathlib import Path

import numpy as np

from savqa.config import Config
from savqa.data.scene import SceneGraph, match
from savqa.data.stage import changed_graphs, open_graphs
from savqa.data.store import Split, Store
from savqa.scene_graphs.noise import keep, lots


def leaked_graphs(store: Store, split: str, predicted: Path) -> Path:
    """Each region that matches an object gets its true box, and its true name in place of the last candidate."""
    truths = store.split(split).graphs

    def leaked(image: str, scene: SceneGraph) -> SceneGraph:
        region, truth = _matched(scene, truths.get(image))
        boxes, names = scene.boxes.copy(), scene.names.copy()
        absent = (names[region] != truth.names).all(1)
        boxes[region], names[region[absent], -1] = truth.boxes, truth.names[absent, 0]
        return dataclasses.replace(scene, boxes=boxes, names=names)

    return changed_graphs(store, split, predicted, None, leaked)


def named_graphs(store: Store, split: str, predicted: Path, config: Config) -> Path:
    """Each region that matches an object gets that object's name alone. All else stays as predicted."""
    spoilt = misnamed_graphs(store, split, config)
    truths = open_graphs(spoilt)[1] if spoilt else store.split(split).graphs

    def named(image: str, scene: SceneGraph) -> SceneGraph:
        region, truth = _matched(scene, truths.get(image))
        names, confidences = scene.names.copy(), scene.confidences.copy()
        names[region], confidences[region] = truth.names, np.eye(1, names.shape[1])
        return dataclasses.replace(scene, names=names, confidences=confidences)

    return changed_graphs(store, split, predicted, spoilt and spoilt.name, named)


def misnamed_graphs(store: Store, split: str, config: Config) -> Path | None:
    """The annotated graphs, each name replaced by another with the probability `wrong_names`, unless that is 0."""
    if not (config.wrong_names and store.split(split).graphs):
        return None
    names = names_in(store.split(split))

    def misnamed(image: str, truth: SceneGraph) -> SceneGraph:
        return with_wrong_names(truth, names, config.wrong_names, lots(image, config.seed))

    return changed_graphs(store, split, None, [config.wrong_names, config.seed], misnamed)


def names_in(split: Split) -> np.ndarray:
    return np.unique(split.graphs.table.columns["names"].values)


def with_wrong_names(truth: SceneGraph, names: np.ndarray, share: float, rng: np.random.Generator) -> SceneGraph:
    """`names` are sorted, and hold the graph's."""
    wrong = rng.random(truth.names.shape) < share
    drawn = rng.integers(max(len(names) - 1, 1), size=truth.names.shape)
    if len(names) > 1:
        drawn += names[drawn] >= truth.names  # steps over the true one
    return dataclasses.replace(truth, names=np.where(wrong, names[drawn], truth.names))


def _matched(scene: SceneGraph, truth: SceneGraph | None) -> tuple[np.ndarray, SceneGraph]:
    """The regions that match an annotated object, and those objects in the same order."""
    truth = truth or SceneGraph.annotated(scene.words)
    found = match(scene.boxes, truth.boxes)
    return np.flatnonzero(found >= 0), keep(truth, found[found >= 0])
