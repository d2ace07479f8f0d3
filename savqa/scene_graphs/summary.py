"""The part of a predicted graph that is worth showing to a person. A model reads all of it, doubts included."""

import dataclasses

import numpy as np

from savqa.data import english
from savqa.data.scene import SceneGraph, iou
from savqa.scene_graphs.noise import keep

NAME, ATTRIBUTE, EDGE = 0.2, 0.15, 0.04  # the least confidences. Annotators leave out most edges, so those run low.


def summary(scene: SceneGraph) -> SceneGraph:
    """The surest object first. Of boxes that have one name and mostly cover each other, only the surest stays."""
    sure, area = scene.confidences.max(1, initial=0), (scene.boxes[:, 2:] - scene.boxes[:, :2]).prod(1)
    overlap, kept = iou(scene.boxes, scene.boxes), list[int]()
    covered = overlap / (1 + overlap) * (area + area[:, None]) / np.minimum(area, area[:, None]).clip(1e-9)
    names = [english.key(scene.name(n)) for n in range(len(sure))]
    for n in np.argsort(-sure, kind="stable").tolist():
        if (sure[n] >= NAME or not kept) and not any(names[n] == names[m] and covered[n, m] > 0.7 for m in kept):
            kept.append(n)
    scene = keep(scene, np.array(kept, int))
    attributes, edges = scene.attribute_confidences >= ATTRIBUTE, scene.edge_confidences >= EDGE
    return dataclasses.replace(
        scene,
        attributes=scene.attributes[attributes],
        attribute_confidences=scene.attribute_confidences[attributes],
        edges=scene.edges[edges],
        edge_confidences=scene.edge_confidences[edges],
    )
