import json
from contextlib import contextmanager

import torch
from safetensors.torch import load_file

import savqa
from savqa.config import RECIPE

CPU = torch.device("cpu")
ALIGNED = RECIPE | {"made_up.per_epoch": 200}
EXACT = {"precision": "float32", "model.dropout": 0, "generator.dropout": 0, "sns.dropout": 0}


@contextmanager
def editing(path):
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))


def tiny(**changes):
    return savqa.load_config("tiny").set(changes)


def train(store, out, **options):
    return savqa.train(store, out, **{"preset": "tiny", "device": "cpu", "track": False} | options)


def state(folder):
    """Weights and Adam's moments. The moments show a wrongly scaled gradient, which Adam's step would hide."""
    return load_file(folder / "checkpoint.safetensors")
