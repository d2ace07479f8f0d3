"""Time and private memory of docs/official-data.md's route, on files from full_size.py. Prints a line for each.

python benchmarks/scale.py FILES WORK [prepare] [stages] [train] [submission] [-- OPTION OF TRAIN...]
"""

import shutil
import sys
import time
from itertools import takewhile
from pathlib import Path

from measuring import SAVQA, evict, measure

files, work, *steps = takewhile("--".__ne__, sys.argv[1:])
more, store, run = sys.argv[4 + len(steps) :], Path(work, "store"), Path(work, "run")
# Each epoch of a stage takes as long as the first. The recipe itself has no SNS.
SHORT = ["--set=generator.train.epochs=1", "--set=model.supernode=sns", "--set=sns.train.epochs=1"]
BLIND = ["--set=model.streams=question", "--set=model.blocks_per_stage=1"]


def prepare() -> None:
    evict(Path(files))
    print("prepare", measure([*SAVQA, "prepare", "gqa", files, "--out", store]))


def first_step(label: str, *options: str, longer: float = 0) -> None:
    shutil.rmtree(run, ignore_errors=True)
    curves, command = run / "metrics.jsonl", [*SAVQA, "train", store, "--out", run, "--preset=full", *options, *more]
    print(label, measure(command, lambda: curves.exists() and curves.stat().st_size > 0, longer))


def stages() -> None:
    """A stage's seconds run from the end of the one before it."""
    shutil.rmtree(store / "stages", ignore_errors=True)
    before = time.time()
    first_step("to the first step, with its stages", *SHORT, "--set=train.batch=128")
    for ended, name in sorted((x.stat().st_mtime, x.parent.name) for x in store.glob("stages/*/checksums.json")):
        print(f"  {name.rpartition('-')[0]} {ended - before:.1f}")
        before = ended


def train() -> None:
    first_step("to the first step, and memory for 20 s more", *SHORT, "--set=train.batch=128", longer=20)


def submission() -> None:
    """With a model that is quick enough for two cores: one that sees the question alone."""
    asked, few, blind, out = (Path(work, name) for name in ("submission", "few", "blind", "answers.json"))
    print("prepare submission", measure([*SAVQA, "prepare", "gqa", files, "--out", asked, "--splits", "submission"]))
    measure([*SAVQA, "prepare", "gqa", files, "--out", few, "--splits", "train", "--max-images", "20"])
    measure([*SAVQA, "train", few, "--out", blind, "--preset=tiny", *BLIND])
    print("predict", measure([*SAVQA, "predict", blind, asked, "--split", "submission", "--out", out]))


sys.stdout.reconfigure(line_buffering=True)
for step in (prepare, stages, train, submission):
    if step.__name__ in steps or not steps:
        step()
