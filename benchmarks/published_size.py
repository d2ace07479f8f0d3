"""Both papers' models at their published sizes, on true graphs and a million made-up questions. It wants a GPU.

python benchmarks/published_size.py STORE OUT [ROW]...
"""

import sys
from pathlib import Path

import savqa
from savqa.config import flatten
from savqa.presets import LEARNING

DATA = {key: value for key, value in flatten(LEARNING) if key.startswith("made_up.")}
DATA |= {"graphs": "true", "made_up.per_epoch": 100_000, "train.epochs": 10, "train.batch": 256}
SMALL = dict(flatten(LEARNING)) | DATA  # the way that the small presets learn, at a rate for wider layers
SMALL |= {"train": {"learning_rate": 1e-3, "decay": True, "weight_decay": 0.05, "clip": 1.0}}
UNGUIDED = {"model.guided": False}
ROWS = {
    "paper": ("paper", DATA),
    "paper-unguided": ("paper", DATA | UNGUIDED),
    "paper-as-small": ("paper", SMALL),
    "paper-as-small-unguided": ("paper", SMALL | UNGUIDED),
    "selfgraph": ("selfgraph", DATA),
    "selfgraph-as-small": ("selfgraph", SMALL | {"selfgraph.root": True, "train.drop_every": 0}),
}

store, out, *only = sys.argv[1:]
for name in only or ROWS:
    preset, changes = ROWS[name]
    run = savqa.train(store, Path(out, name), config=savqa.load_config(preset).set(changes))
    found = (run.scores, savqa.evaluate(run, store, "made-up"))
    print(name, *(f"{scores['split']} {scores['accuracy']} ± {scores['margin']}" for scores in found), flush=True)
