"""Made-up scenes written in GQA's layout, so that they pass through the readers that real data does."""

import base64
from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import Any

from savqa.data import gqa
from savqa.data.made_up import objects, properties
from savqa.data.made_up.questions import QuestionMaker, Template
from savqa.data.made_up.references import Knowledge
from savqa.data.made_up.scenes import COLORS, SHAPES, SIZES, detect, draw_scene
from savqa.data.words import Vocabulary
from savqa.files import write_json

IMAGES = {"train": 800, "val": 100, "testdev": 100}
QUESTIONS = 6  # an image
EASY: Mapping[Template, float] = {
    objects.name_by_category: 3,
    properties.query_attribute: 3,
    properties.choose_attribute: 1,
    properties.verify_attribute: 1,
    objects.exist_two: 1,
}


def write_dataset(folder: Path, images: Mapping[str, int] = IMAGES, seed: int = 0) -> None:
    kinds = dict.fromkeys(COLORS, "color") | dict.fromkeys(SIZES, "size")
    near = {label: [other for other in group if other != label] for group in (SHAPES, COLORS, SIZES) for label in group}
    knowledge = Knowledge(list(SHAPES), dict.fromkeys(SHAPES, ("object",)), kinds, near)
    rng, maker = Random(seed), QuestionMaker(knowledge, seed, depth=1, templates=EASY)
    (folder / "images").mkdir(parents=True)
    rows = []
    for split, count in images.items():
        graphs: dict[str, Any] = {}
        questions: dict[str, Any] = {}
        for image in (f"{split}{n}" for n in range(count)):
            photo, graphs[image] = draw_scene(rng)
            photo.save(folder / "images" / f"{image}.jpg", quality=95)
            regions = detect(photo)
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
