"""A photo, regions, a graph or a question, disturbed. Nothing is flipped, as that would change answers."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from savqa.data.scene import SIDES, Regions, SceneGraph, iou
from savqa.data.words import Lexicon
from savqa.files import digest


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


def without_attribute(scene: SceneGraph, attribute: str) -> SceneGraph:
    kept = np.array([scene.words[n] != attribute for n in scene.attributes[:, 1].tolist()], bool)
    return dataclasses.replace(
        scene, attributes=scene.attributes[kept], attribute_confidences=scene.attribute_confidences[kept]
    )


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


DROPPED = 0.1  # share of objects, attributes, edges and feature values that a view loses
SHAKE = 0.05  # of a box's corners, as a share of its size
JITTER, HUE = 0.4, 0.04  # the most that brightness and contrast change by, and the share of the color wheel
BLUR, GRAIN = 0.003, 12  # the most: a radius as a share of the longer side, and levels of 255
REPLACED = 0.5  # the most of a question's words


def lots(*key: object) -> np.random.Generator:
    """Random numbers that depend on `key` alone, whichever worker draws them and whenever."""
    return np.random.default_rng(int(digest(key), 16))


def noisy_photo(photo: Image.Image, angle: float, rng: np.random.Generator) -> Image.Image:
    """F.1: color jitter, a turn of `angle` degrees to the left, Gaussian blur and Gaussian noise."""
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        photo = change(photo).enhance(1 + rng.uniform(-JITTER, JITTER))
    hue, *others = photo.convert("HSV").split()
    shift = round(256 * rng.uniform(-HUE, HUE))
    photo = Image.merge("HSV", [hue.point(lambda value: (value + shift) % 256), *others]).convert("RGB")
    photo = photo.rotate(angle, Image.Resampling.BILINEAR, fillcolor="gray")
    pixels = np.asarray(photo.filter(ImageFilter.GaussianBlur(rng.uniform(0, BLUR) * max(photo.size))))
    grain = rng.uniform(0, GRAIN) * rng.standard_normal(pixels.shape, np.float32)
    return Image.fromarray((pixels + grain).round().clip(0, 255).astype(np.uint8))


def turned_back(boxes: np.ndarray, angle: float, size: tuple[int, int]) -> np.ndarray:
    """Boxes on a turned photo, moved to where their centres lie on the original. They keep their size."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5
    moved = (centres * size) @ np.array([[cos, sin], [-sin, cos]]) / size
    return (boxes + np.tile(moved - centres, 2)).clip(0, 1).astype(np.float32)


def noisy_regions(regions: Regions, rng: np.random.Generator) -> Regions:
    kept = rng.random(len(regions.boxes)) >= DROPPED
    rows = {
        name: getattr(regions, name)[kept] for name in ("names", "confidences", "attributes", "attribute_confidences")
    }
    linked = kept[regions.edges[:, ::2]].all(1)
    edges, features = regions.edges[linked], regions.features[kept]
    edges[:, ::2] = (kept.cumsum() - 1)[edges[:, ::2]]
    return dataclasses.replace(
        regions,
        boxes=_shaken(regions.boxes[kept], rng),
        features=features * (rng.random(features.shape, np.float32) >= DROPPED),
        edges=edges,
        edge_confidences=regions.edge_confidences[linked],
        **rows,
    )


def noisy_graph(scene: SceneGraph, rng: np.random.Generator) -> SceneGraph:
    scene = keep(scene, np.flatnonzero(rng.random(len(scene.boxes)) >= DROPPED))
    attributes, edges = (rng.random(len(rows)) >= DROPPED for rows in (scene.attributes, scene.edges))
    return dataclasses.replace(
        scene,
        boxes=_shaken(scene.boxes, rng),
        attributes=scene.attributes[attributes],
        attribute_confidences=scene.attribute_confidences[attributes],
        edges=scene.edges[edges],
        edge_confidences=scene.edge_confidences[edges],
    )


def noisy_question(tokens: np.ndarray, words: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """F.1: from one to half of the tokens, replaced by others of `words`, which are sorted and hold them."""
    most, tokens = int(REPLACED * len(tokens)), tokens.copy()
    if most and len(words) > 1:
        places = rng.choice(len(tokens), rng.integers(1, most + 1), replace=False)
        tokens[places] = words[
            (words.searchsorted(tokens[places]) + rng.integers(1, len(words), len(places))) % len(words)
        ]
    return tokens


def _shaken(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return (boxes + size * rng.normal(0, SHAKE, boxes.shape)).clip(0, 1).astype(np.float32)
