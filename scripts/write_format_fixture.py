"""Writes a tiny store, runs and their answers, for the tests to open in every later version.

python scripts/write_format_fixture.py tests/formats/N    # once, when the format becomes N
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import savqa
from savqa.files import write_json
from savqa.models.answering import late_fusion
from savqa.models.attention import guided_attention
from savqa.presets import RECIPE, SELFGRAPH
from savqa.reports.evaluation import Answerer
from savqa.reproduction.toy import COLORS, SHAPES, SIZES, write_dataset

STAGE = {"width": 8, "train.epochs": 1}
SMALL = {"model": {"width": 8, "feed_forward": 8, "aligned_blocks": 1}, "generator": STAGE, "sns": STAGE}
MODELS = {
    "savqa": {},
    "aligned": RECIPE | {"made_up.per_epoch": 50},
    "selfgraph": SELFGRAPH | {"selfgraph": {"layers": 1, "graph_width": 8, "instructions": 2, "views": 1}},
    "own": {"graphs": "true", "model.streams": "semantic"},
}


def sharper(q, k, v, graph):
    return guided_attention(2 * q, k, v, graph)


out = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as scratch:
    scenes, vectors, rng = Path(scratch, "scenes"), Path(scratch, "vectors.txt"), np.random.default_rng(0)
    write_dataset(scenes, {"train": 12, "val": 2}, noise=0)
    vectors.write_text("".join(f"{w} {' '.join(map(str, rng.normal(size=8)))}\n" for w in (*COLORS, *SHAPES, *SIZES)))
    store = savqa.prepare("gqa", scenes, out / "store", vectors=vectors)
    expected, resumed = {}, {}
    for name, changes in MODELS.items():
        config = savqa.load_config("tiny").set(SMALL).set(changes).set({"precision": "float32"})
        options = {"device": "cpu", "parts": {"attention": sharper} if name == "own" else None}
        run = savqa.train(store, out / name, config=config, track=False, **options)
        answerer = Answerer(run, store, "val", **options)
        with torch.no_grad():
            expected[name] = late_fusion(answerer.model.logits(answerer.batch([0, 11]))).tolist()
        run.update(provenance=[attempt | {"platform": "Linux"} for attempt in run.manifest["provenance"]])
        shutil.rmtree(run.path / "figures")
        copy = shutil.copytree(run.path, Path(scratch, name))
        resumed[name] = savqa.train(store, copy, config=config, epochs=3, track=False, **options).curves()[-1]["loss"]
write_json(out / "expected.json", expected)
write_json(out / "resumed.json", resumed)
write_json(store.path / "store.json", store.manifest | {"source": "scenes"}, indent=1)
shutil.rmtree(store.path / "stages")
