"""An image's photo, regions or graph, disturbed. Nothing is flipped, as that would change answers."""

import dataclasses
import math

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from savqa.data.made_up.noise import keep
from savqa.data.scene import Regions, SceneGraph
from savqa.files import digest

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
