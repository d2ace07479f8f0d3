"""Time and private memory on files from full_size.py. Prints a line for each measurement.

python benchmarks/scale.py FILES WORK [prepare] [features] [train] [submission]
"""

import shutil
import sys
import time
from pathlib import Path

from measuring import SAVQA, evict, measure

files, work, *steps = Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:]
store, run = work / "store", work / "run"


def prepare() -> None:
    evict(files)
    print("prepare", measure([*SAVQA, "prepare", "gqa", files, "--out", store]))


def features() -> None:
    """The feature file alone, from disk to a table."""
    from savqa.data.features.layouts import open_features
    from savqa.data.table import write_records
    from savqa.data.words import Vocabulary

    path, images = files / "obj36.tsv", {f"train{n}" for n in range(10**6)}
    evict(files)
    start = time.perf_counter()
    write_records(work / "features", open_features([path], Vocabulary()).read(images.__contains__))
    print("features, MB/s", round(path.stat().st_size / 1e6 / (time.perf_counter() - start)))
    shutil.rmtree(work / "features")


def first_step(label: str, *options: str, more: float = 20) -> None:
    shutil.rmtree(run, ignore_errors=True)
    curves, command = run / "metrics.jsonl", [*SAVQA, "train", store, "--out", run, "--graphs", "true", *options]
    print(label, measure(command, lambda: curves.exists() and curves.stat().st_size > 0, more))


def train() -> None:
    first_step("default, with its stages", more=0)
    first_step("default")
    evict(store, Path(sys.prefix))
    first_step("default, cold", more=0)
    first_step("paper", "--preset", "paper")
    first_step("paper-small, two workers", "--preset", "paper-small", "--workers", "2")


def submission() -> None:
    """With a model that is quick enough for two cores: one that sees the question alone."""
    asked, few, blind, out = (work / name for name in ("submission", "few", "blind", "answers.json"))
    print("prepare submission", measure([*SAVQA, "prepare", "gqa", files, "--out", asked, "--splits", "submission"]))
    measure([*SAVQA, "prepare", "gqa", files, "--out", few, "--splits", "train", "--max-images", "200"])
    measure([*SAVQA, "train", few, "--out", blind, "--preset", "tiny", "--set", "model.streams=question"])
    print("predict", measure([*SAVQA, "predict", blind, asked, "--split", "submission", "--out", out]))


sys.stdout.reconfigure(line_buffering=True)
for step in (prepare, features, train, submission):
    if step.__name__ in steps or not steps:
        step()
