"""Trains builtin:graphs and builtin:photos, and puts what answering needs of each into the package.

python scripts/train_builtin.py DATA WORK    # DATA holds gqa-graphs and gqa-pixels. Finished work in WORK is reused.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

import savqa
from savqa.files import BUILTIN, write_json
from savqa.reports.evaluation import Answerer
from savqa.task import STATE, WEIGHTS, read_tensors, write_tensors

SAMPLES = {"graphs": "gqa-graphs", "photos": "gqa-pixels"}
LEFT_OUT = shutil.ignore_patterns(STATE, "figures", "fold*", ".*")  # A borrower of the generator trains its own folds.


def ship(run: savqa.Run, store: savqa.Store, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(run.path, target, ignore=LEFT_OUT)
    for path in target.rglob("vectors.npy"):
        np.save(path, np.load(path).astype(np.float16))
    for path in target.glob(f"*/{WEIGHTS}"):
        write_tensors(path, {name: value.half() for name, value in read_tensors(path).items()})
    manifest = run.manifest | {
        "files": {},
        "provenance": [x | {"platform": "Linux"} for x in run.manifest["provenance"]],
    }
    write_json(target / "run.json", manifest, indent=1)
    shipped = savqa.Run(target)
    Answerer(shipped, store).record()  # Rounding may have moved them.
    shipped.seal(finished=True)
    print(f"{shipped}: {shipped.scores['accuracy']}")


data, work = map(Path, sys.argv[1:3])
for name in sys.argv[3:] or SAMPLES:
    prepared = savqa.prepare("gqa", data / SAMPLES[name], work / SAMPLES[name])
    ship(savqa.train(prepared, work / name, track=False), prepared, BUILTIN / name)
