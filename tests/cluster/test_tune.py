import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import ray
from helpers import SIAMESE, mlflow_runs, tiny

import savqa
from ray_jobs.cluster import session
from savqa.training.checkpoint import read_progress
from savqa.training.space import Range, load_space

QUICK = {"preset": "tiny", "graphs": "true", "device": "cpu", "set": {"model.streams": "semantic", "unused": 0.5}}


def test_a_killed_search_goes_on_and_survives_failing_trials(store, tmp_path):
    out, space = tmp_path / "search", tmp_path / "space.json"
    space.write_text(json.dumps({"model.heads": [2, 3], "train.learning_rate": {"log": [1e-4, 1e-2]}}))
    options = ["--preset=tiny", "--graphs=true", "--device=cpu", "--epochs=4", "--trials=6"]
    options += ["--set", "model.streams=semantic"]
    command = [sys.executable, "-m", "savqa", "tune", store.path, "--out", out, "--space", space, *options]
    with subprocess.Popen(command) as first:
        while not (out.exists() and any(trial.ended and trial.scores for trial in savqa.Search(out).trials)):
            assert first.poll() is None
            time.sleep(0.1)
        family = psutil.Process(first.pid).children(recursive=True)
        [home] = (p.environ()["HOME"] for p in family if p.name() == "raylet")
        os.kill(first.pid, signal.SIGKILL)
    assert not [p for p in psutil.wait_procs(family, timeout=15)[1] if p.status() != psutil.STATUS_ZOMBIE]
    assert not Path(home).exists()
    before = savqa.Search(out).trials
    assert not (len(before) == 6 and all(trial.ended for trial in before))
    done = {
        t.number: (out / "trials" / f"{t.number:03}" / "metrics.jsonl").read_text()
        for t in before
        if t.ended and t.scores
    }

    assert "--config" in subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    search = savqa.Search(out)
    trials = search.trials
    assert [trial.values for trial in trials[: len(before)]] == [trial.values for trial in before]
    assert done == {number: (search.folder(number) / "metrics.jsonl").read_text() for number in done}
    assert len(trials) == 6 and all(trial.ended for trial in trials)
    assert {(t.values["model.heads"], "must divide" in (t.error or "")) for t in trials} == {(2, False), (3, True)}
    assert not list(out.rglob("*.pkl")) and not list(out.rglob("scores.json"))  # No trial met val.

    runs = mlflow_runs(tmp_path)
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = {run.info.run_name: run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id}
    statuses = {f"search-{t.number:03}": "FAILED" if t.error else "FINISHED" for t in trials}
    assert len(runs) == 7 and {name: run.info.status for name, run in children.items()} == statuses
    assert (parent.info.status, parent.data.metrics["score"]) == ("FINISHED", search.winner.scores[-1])

    best = savqa.train(store, tmp_path / "best", config=out / "best.json", device="cpu", track=False)
    assert best.config == search.best
    assert max(row.get("held_out/accuracy", 0) for row in best.curves()) == pytest.approx(
        search.winner.scores[-1], abs=5
    )
    with pytest.raises(savqa.InputError, match="another config and space"):
        savqa.tune(store, out, **QUICK)


@pytest.fixture(scope="module")
def two_cpus():
    with session(cpus=2):
        yield


def test_a_trial_on_two_workers_that_is_stopped_early_frees_them(two_cpus, store, tmp_path):
    """The first trial learns and the second cannot, so ASHA stops that, and the third needs its CPUs."""
    space, out = {"train.learning_rate": [0.0, 0.01]}, tmp_path / "search"
    options = QUICK | {"space": space, "epochs": 2, "track": False, "set": {"model.streams": "semantic"}}
    savqa.tune(store, out, trials=1, **options)
    search = savqa.Search(out)
    first = search.trial(0)
    first.scores = [100.0] * 3
    search.save(first)
    savqa.tune(store, out, trials=3, workers=2, **options)
    assert [trial.outcome for trial in search.trials] == ["finished", "stopped early", "stopped early"]
    assert [read_progress(search.folder(number)).epochs for number in (1, 2)] == [1, 1]
    assert ray.get(ray.remote(num_cpus=2)(lambda: "free").remote(), timeout=60) == "free"


@pytest.mark.parametrize("options", [{"target": "sns"}, {"set": SIAMESE, "graphs": "true"}], ids=["sns", "selfgraph"])
def test_the_default_spaces(two_cpus, store, tmp_path, options):
    search = savqa.tune(store, tmp_path / "search", trials=2, preset="tiny", device="cpu", track=False, **options)
    assert [trial.error for trial in search.trials] == [None, None]
    changed = {key for key, value in search.best.flat().items() if value != search.config.flat()[key]}
    assert ("sns.train.learning_rate" if "target" in options else "selfgraph.beta") in changed


def test_spaces_are_read_and_checked():
    from ray import tune

    given = {
        "model.dropout": tune.uniform(0, 0.3),
        "train.clip": tune.loguniform(1, 9),
        "train.batch": tune.randint(2, 9),
    }
    given |= {"model.streams": [["semantic"], "visual,semantic"], "model.guided": tune.choice([True, False])}
    assert list(load_space(given, tiny(), "model").values()) == [
        Range(0.0, 0.3, False),
        Range(1.0, 9.0, True),
        Range(2, 8, False),
        ["semantic", "visual,semantic"],
        [True, False],
    ]
    for bad, message in (
        ({"dropout": [0.1]}, "Did you mean model.dropout"),
        ({"model.dropout": {"log": [0, 0.5]}}, "above 0"),
        ({"model.dropout": [2]}, "below 1"),
        ({"model.dropout": 0.1}, "a list of values"),
        ({"held_out": [0.1, 0.2]}, "cannot be searched"),
        ({}, "one or more"),
    ):
        with pytest.raises(savqa.InputError, match=message):
            load_space(bad, tiny(), "model")
