"""Scenes of colored shapes: a photo with its true graph, and a toy detector that sees only the photo."""

import base64
import math
from collections.abc import Mapping
from itertools import permutations
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from savqa.data.datasets import gqa
from savqa.data.words import Vocabulary
from savqa.exceptions import InputError
from savqa.files import read_json, write_json
from savqa.questions import queries, statements
from savqa.questions.knowledge import Knowledge
from savqa.questions.maker import QuestionMaker, Skill

CELL, COLUMNS, ROWS, PAPER = 64, 4, 3, (245, 243, 238)
SIZES = {"small": 14, "large": 25}
COLORS = {
    "red": (210, 45, 45),
    "green": (45, 150, 70),
    "blue": (45, 95, 210),
    "yellow": (230, 195, 30),
    "purple": (140, 65, 170),
    "black": (40, 40, 40),
}


def _polygon(corners: int, dent: float = 1.0) -> list[tuple[float, float]]:
    radii = ((dent if n % 2 else 1, 2 * math.pi * n / corners) for n in range(corners))
    return [(radius * math.sin(angle), -radius * math.cos(angle)) for radius, angle in radii]


SHAPES = {
    "circle": _polygon(40),
    "square": [(-0.85, -0.85), (0.85, -0.85), (0.85, 0.85), (-0.85, 0.85)],
    "triangle": [(0, -0.9), (1, 0.9), (-1, 0.9)],
    "diamond": _polygon(4),
    "hexagon": _polygon(6),
    "star": _polygon(10, dent=0.45),
    "arrow": [(-1, -0.3), (0, -0.3), (0, -0.9), (1, 0), (0, 0.9), (0, 0.3), (-1, 0.3)],
}


def draw_scene(rng: Random) -> tuple[Image.Image, dict[str, Any]]:
    """A photo, and its scene graph in GQA's layout."""
    photo = Image.new("RGB", (COLUMNS * CELL, ROWS * CELL), PAPER)
    count, objects = rng.randint(2, 4), {}
    cells = [divmod(cell, COLUMNS) for cell in rng.sample(range(COLUMNS * ROWS), count)]
    for n, (name, (row, column)) in enumerate(zip(rng.sample(list(SHAPES), count), cells, strict=True)):
        color, size = rng.choice(list(COLORS)), rng.choice(list(SIZES))
        centre = (np.array([column, row]) + 0.5) * CELL + [rng.randint(-4, 4), rng.randint(-4, 4)]
        points = centre + (SIZES[size] + rng.randint(-2, 2)) * np.array(SHAPES[name])
        ImageDraw.Draw(photo).polygon(points.ravel().tolist(), fill=COLORS[color])
        box = [*points.min(0), *np.ptp(points, 0)]
        item: dict[str, Any] = {side: round(value) for side, value in zip("xywh", box, strict=True)}
        objects[str(n)] = {"name": name, **item, "attributes": [color, size], "relations": []}
    for (a, (row_a, column_a)), (b, (row_b, column_b)) in permutations(enumerate(cells), 2):
        beside = "to the left of" if column_a < column_b else "to the right of"
        predicate = beside if column_a != column_b else "above" if row_a < row_b else "below"
        objects[str(a)]["relations"].append({"name": predicate, "object": str(b)})
    return photo, {"width": photo.width, "height": photo.height, "objects": objects}


def detect(photo: Image.Image, noise: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A region for each blob of ink. It is named by how much of its box it fills, which confuses like shapes.

    It sees the outline through `noise`, so that, as with a real detector, no training gets every name right.
    """
    pixels = np.asarray(photo, np.float32)
    blobs, _ = ndimage.label(np.abs(pixels - PAPER).sum(-1) > 100)
    regions = []
    for n, (rows, columns) in enumerate(ndimage.find_objects(blobs), 1):
        ink = blobs[rows, columns] == n
        grain = rng.normal(0, noise, (6, 6))
        names = _likeness(np.abs(FILLS - ink.mean() - grain.mean()), 0.03)
        colors = _likeness(np.linalg.norm(list(COLORS.values()) - pixels[rows, columns][ink].mean(0), axis=1), 30)
        outline = np.asarray(Image.fromarray(ink.astype(np.float32)).resize((6, 6), Image.Resampling.BOX))
        size = max(ink.shape) / CELL
        regions.append(
            {
                "objects_id": names.argmax(),
                "objects_conf": names.max(),
                "attrs_id": colors.argmax(),
                "attrs_conf": colors.max(),
                "boxes": [columns.start, rows.start, columns.stop, rows.stop],
                "features": np.concatenate([(outline + grain).ravel(), 3 * colors, [6 * size - 3]]),
            }
        )
    return {
        key: np.array([region[key] for region in regions], "<i8" if key.endswith("id") else "<f4") for key in regions[0]
    }


def _likeness(distances: np.ndarray, scale: float) -> np.ndarray:
    weights = np.exp(-distances / scale)
    return weights / weights.sum()


def _fill(points: np.ndarray) -> float:
    x, y = points.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 / np.ptp(points, 0).prod()


FILLS = np.array([_fill(np.array(points)) for points in SHAPES.values()])

SCENES, STORE = "toy-scenes", "toy-store"  # in the notebooks' folder
IMAGES = {"train": 800, "val": 100, "testdev": 100}
QUESTIONS = 6  # an image
NOISE = 0.35  # at which about one in seven of the generator's first names is wrong
EASY: Mapping[Skill, float] = {
    queries.name_by_category: 3,
    queries.attribute: 3,
    queries.choose_attribute: 1,
    statements.has_attribute: 1,
    statements.two_exist: 1,
}


def write_dataset(folder: Path, images: Mapping[str, int] = IMAGES, seed: int = 0, noise: float = NOISE) -> None:
    kinds = dict.fromkeys(COLORS, ("color",)) | dict.fromkeys(SIZES, ("size",))
    near = {label: [other for other in group if other != label] for group in (SHAPES, COLORS, SIZES) for label in group}
    knowledge = Knowledge(list(SHAPES), dict.fromkeys(SHAPES, ("object",)), kinds, near)
    rng, maker = Random(seed), QuestionMaker(knowledge, seed, depth=1, skills=EASY, style="plain")
    (folder / "images").mkdir(parents=True)
    rows, grains = [], np.random.default_rng(seed)
    for split, count in images.items():
        graphs: dict[str, Any] = {}
        questions: dict[str, Any] = {}
        for image in (f"{split}{n}" for n in range(count)):
            photo, graphs[image] = draw_scene(rng)
            photo.save(folder / "images" / f"{image}.jpg", quality=95)
            regions = detect(photo, noise, grains)
            columns = [base64.b64encode(values.tobytes()).decode() for values in regions.values()]
            fields = [image, photo.height, photo.width, *columns[:4], len(regions["boxes"]), *columns[4:]]
            rows.append("\t".join(map(str, fields)) + "\n")
            for n, q in enumerate(maker(gqa.scene_graph(graphs[image], Vocabulary()), QUESTIONS)):
                types = {"structural": q.structural}
                questions[f"{image}-{n}"] = {"imageId": image, "question": q.text, "answer": q.answer, "types": types}
        write_json(folder / f"{split}_balanced_questions.json", questions)
        if split != "testdev":  # as in GQA
            write_json(folder / f"{split}_sceneGraphs.json", graphs)
    (folder / "obj36.tsv").write_text("".join(rows))
    (folder / "objects_vocab.txt").write_text("\n".join(SHAPES))
    (folder / "attributes_vocab.txt").write_text("\n".join(COLORS))
    (folder / gqa.MADE_UP).write_text("savqa drew these scenes and wrote these questions. None of it is GQA.\n")


def check_folder(out: Path) -> None:
    """Refuses a folder where something else has a name that the toy data takes."""
    for path in (out / SCENES, out / STORE):
        manifest = read_json(path / "store.json") if (path / "store.json").is_file() else {}
        is_toy_store = manifest.get("made_up") and manifest.get("name") == SCENES
        if path.exists() and not ((path / gqa.MADE_UP).exists() if path.name == SCENES else is_toy_store):
            raise InputError(f"{path} is not the toy data that savqa keeps under that name. Give another --out.")
