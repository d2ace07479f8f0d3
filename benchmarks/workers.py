"""What Ray costs: two workers against one, each on one core, and a Tune trial beyond its training.

python benchmarks/workers.py STORE PRESET [KEY=VALUE]...    # or: STORE tune
"""

import sys
import tempfile
import time
from pathlib import Path

import torch

import savqa
from ray_jobs.cluster import session
from savqa.files import read_rows

TRIALS = 4
store, preset, *changes = sys.argv[1:]
options = {"graphs": "true", "epochs": 1, "device": "cpu", "set": dict(change.split("=") for change in changes)}


def training_seconds(folder: Path) -> float:
    """From the first step on, so without the start-up."""
    rows = read_rows(folder / "metrics.jsonl")
    return rows[-1]["seconds"] - rows[0]["seconds"]


def beyond_training(out: Path, trials: int) -> float:
    start = time.perf_counter()
    search = savqa.tune(store, out, preset="tiny", trials=trials, **options | {"epochs": 4})
    return time.perf_counter() - start - sum(training_seconds(search.folder(n)) for n in range(trials))


with tempfile.TemporaryDirectory() as scratch:
    if preset == "tune":
        with session(cpus=1):  # so that trials run one after another
            _, one, more = (beyond_training(Path(scratch, str(n)), t) for n, t in enumerate((1, 1, 1 + TRIALS)))
        print({"a search of one trial": round(one, 1), "each further trial": round((more - one) / TRIALS, 1)})
    else:
        torch.set_num_threads(1)
        with session(cpus=2):
            runs = [
                savqa.train(store, f"{scratch}/{n}", preset=preset, workers=n, track=False, **options) for n in (1, 2)
            ]
        one, two = (training_seconds(run.path) for run in runs)
        print({"one": round(one, 1), "two": round(two, 1), "efficiency": round(one / two / 2, 2)})
