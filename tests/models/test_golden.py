"""Every model's losses and logits on a fixed store. A refactoring leaves them as they are.

After a change that is meant to move them:  SAVQA_PIN=1 pytest tests/models/test_golden.py
"""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from helpers import ALIGNED, SIAMESE, log_probabilities, small_bert, tiny
from torch.testing import assert_close

import savqa
from savqa.config import flatten
from savqa.presets import LEARNING

GOLDEN = Path(__file__).with_name("golden.json")
STAGE = {"width": 8, "train.epochs": 2}
SMALL = {"sns.folds": 1, "precision": "float32", "held_out": 0, "model.width": 16, "generator": STAGE, "sns": STAGE}
FORMAT_1 = {"model": {"blocks_per_stage": 1, "graph": "undirected", "loops": True, "tied": False, "matching": False}}
LEARNS = dict(flatten(LEARNING)) | {"made_up.per_epoch": 60, "train.epochs": 2, "train.warmup": 2, "train.batch": 32}
LEARNS |= {"made_up.predicted": 0.4, "made_up.sampled": False}
MODELS = {
    "paper": {"model": {"blocks_per_stage": 2, "graph": "directed", "loops": False}},
    "paper-small": LEARNS | {"model": {"blocks_per_stage": 2, "graph": "compact", "loops": False}},
    "selfgraph-small": LEARNS | SIAMESE | {"selfgraph.root": True},
    "savqa": {},
    "joint": {"model.streams": "joint", "model.guided": False, "model.supernode": "even"},
    "question": {"model.streams": "question"},
    "aligned": ALIGNED | {"made_up.per_epoch": 60},
    "selfsim": SIAMESE,
    "global": SIAMESE | {"selfgraph.similarity": "global", "train.optimiser": "muon"},
    "bert": SIAMESE | {"selfgraph.encoder": "bert", "train.optimiser": "adabelief"},
}
CASES = {f"{name}/{graphs}": MODELS[name] | {"graphs": graphs} for name in MODELS for graphs in ("true", "predicted")}
CASES |= {
    "link/predicted": SIAMESE | {"selfgraph.link": True},
    "paper-small/sampled": MODELS["paper-small"] | {"made_up": {"predicted": 1, "sampled": True, "plain": 60}},
    "savqa/leaked": {"graphs": "leaked"},
    "savqa/named": {"graphs": "named", "wrong_names": 0.3},
}


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    source = Path(__file__).parents[1] / "formats" / "1" / "store"
    return savqa.Store(shutil.copytree(source, tmp_path_factory.mktemp("golden") / "store"))


@pytest.mark.parametrize("case", CASES)
def test_losses_and_logits_stay(fixed, tmp_path, case):
    config = tiny(**SMALL).set(FORMAT_1).set(CASES[case])
    if case.startswith("bert"):
        config = config.set(small_bert(fixed, tmp_path / "bert"))
    run = savqa.train(fixed, tmp_path / "run", config=config, device="cpu", track=False)
    found = {
        "losses": [{name: x for name, x in row.items() if name.startswith("loss/")} for row in run.curves()],
        "logits": log_probabilities(run, fixed, "val", [0, 11])[:, :8].tolist(),
    }
    golden = json.loads(GOLDEN.read_text())
    if os.environ.get("SAVQA_PIN"):
        golden[case] = json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 5))
        GOLDEN.write_text("{\n" + ",\n".join(f'"{name}": {json.dumps(x)}' for name, x in golden.items()) + "\n}\n")
    assert_close(found["losses"], golden[case]["losses"], rtol=1e-3, atol=1e-4)
    assert_close(torch.tensor(found["logits"]), torch.tensor(golden[case]["logits"]), rtol=1e-3, atol=2e-3)
