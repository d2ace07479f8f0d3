"""How much of val's annotated graphs the predicted ones recall, with and without the recipe's generator keys.

python benchmarks/graphs.py STORE
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch

import savqa
from savqa.config import ADDED
from savqa.data.division import annotated_images
from savqa.data.scene import SIDES, match
from savqa.scene_graphs.labels import Labels, labeller
from savqa.scene_graphs.stages import Generating
from savqa.training.loop import fit

store, cpu, recipe = savqa.Store(sys.argv[1]), torch.device("cpu"), savqa.load_config("graph")
plain = recipe.set({key: value for key, value in ADDED.items() if key.startswith("generator.")})
plain = plain.set({"generator.edges": 216})  # Left and right take most of them.
ROWS = {"the detector's labels": None, "a plain generator": plain, "the recipe's generator": recipe}

for name, config in ROWS.items():
    with tempfile.TemporaryDirectory() as scratch:
        folder, hits, totals = Path(scratch), Counter[str](), Counter[str]()
        if config:
            images = sorted(annotated_images(store, config)[0])
            Labels.collect(store, images, config.generator).save(folder)
            fit(Generating(store, config, folder, images), folder, cpu)
        label = labeller(folder, folder, (config or plain).generator, store.lexicon, store.feature_width)[1]
    for image, truth in store.split("val").graphs.items():
        scene = label(store.regions[image])
        found = match(scene.boxes, truth.boxes).tolist()
        names = {*enumerate(truth.names[:, 0].tolist())}
        edges = {(a, p, b) for a, p, b in truth.edges.tolist() if truth.words[p] not in SIDES}
        for figure, true, predicted in (
            ("objects", {*range(len(names))}, {*found}),
            ("name at 1", names, {*zip(found, scene.names[:, 0].tolist(), strict=True)}),
            ("name at 5", names, {(n, x) for n, row in zip(found, scene.names.tolist(), strict=True) for x in row}),
            ("attributes", {*map(tuple, truth.attributes.tolist())}, {(found[n], x) for n, x in scene.attributes}),
            ("predicates", edges, {(found[a], p, found[b]) for a, p, b in scene.edges}),
        ):
            hits[figure] += len(true & predicted)
            totals[figure] += len(true)
    print(name, {figure: round(100 * hits[figure] / total, 1) for figure, total in totals.items()}, flush=True)
