"""Annotations mixed into graphs on purpose: SA-VQA's Table 3, and what its published code does. Scores say so."""

import dataclasses

import numpy as np

from savqa.data.scene import SceneGraph, match


def leaked(predicted: SceneGraph, truth: SceneGraph) -> SceneGraph:
    """Each region that matches an object gets its true box, and its true name in place of the last candidate."""
    found = match(predicted.boxes, truth.boxes)
    region = np.flatnonzero(found >= 0)
    boxes, names, true = predicted.boxes.copy(), predicted.names.copy(), truth.names[found[region]]
    absent = (names[region] != true).all(1)
    boxes[region], names[region[absent], -1] = truth.boxes[found[region]], true[absent, 0]
    return dataclasses.replace(predicted, boxes=boxes, names=names)


def named(predicted: SceneGraph, truth: SceneGraph) -> SceneGraph:
    """Each region that matches an object gets that object's name alone. All else stays as predicted."""
    found = match(predicted.boxes, truth.boxes)
    region = np.flatnonzero(found >= 0)
    names, confidences = predicted.names.copy(), predicted.confidences.copy()
    names[region], confidences[region] = truth.names[found[region]], np.eye(1, names.shape[1])
    return dataclasses.replace(predicted, names=names, confidences=confidences)


def misnamed(truth: SceneGraph, share: float, names: np.ndarray, rng: np.random.Generator) -> SceneGraph:
    """Each name is replaced, with probability `share`, by another of `names`, which are sorted."""
    wrong, drawn = rng.random(truth.names.shape) < share, rng.integers(max(len(names) - 1, 1), size=truth.names.shape)
    drawn += (names[drawn] >= truth.names) & (len(names) > 1)  # steps over the true one
    return dataclasses.replace(truth, names=np.where(wrong, names[drawn], truth.names))
