"""A search's space and folder. The searches that need Ray are in test_ray.py."""

import shutil
from pathlib import Path

import pytest
from helpers import CPU, editing, mlflow_runs, tiny

import savqa
from savqa.training.monitor import fit_here
from savqa.training.plan import Plan
from savqa.training.space import Range, load_space
from savqa.workflows.tune import _trial

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"


def test_a_search_of_format_1_gives_its_winner_and_is_mirrored(tmp_path):
    out = shutil.copytree(FORMAT_1 / "search", tmp_path / "search")
    search = savqa.Search(out)
    assert [(trial.outcome, len(trial.scores)) for trial in search.trials] == [("finished", 3)] * 2
    assert search.winner.number == 0 and search.best.train.learning_rate == 0.003538453590906551

    # A copy of a search gets MLflow runs of its own, and so do its trials.
    assert savqa.find_runs(tmp_path) == []
    shutil.copytree(out, tmp_path / "copy")
    assert savqa.find_runs(tmp_path) == []
    names = {run.info.run_id: run.info.run_name for run in mlflow_runs(tmp_path)}
    parents = {run.info.run_name: names.get(run.data.tags.get("mlflow.parentRunId")) for run in mlflow_runs(tmp_path)}
    trials = {f"{name}-00{number}": name for name in ("search", "copy") for number in (0, 1)}
    assert parents == {"search": None, "copy": None} | trials

    with editing(out / "search.json") as manifest:
        manifest["format"] = 99
    with pytest.raises(savqa.InputError, match="has search format 99"):
        savqa.Search(out)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ray::train()\n  File "a.py", line 1, in f\n    g()\n    ^^^\nKeyError: 3\n', "KeyError: 3"),
        ("The actor died unexpectedly.\n\tclass_name: Trial\n", "The actor died unexpectedly."),
    ],
)
def test_a_failed_trial_has_the_message_that_tune_recorded(tmp_path, text, message):
    search = savqa.Search(shutil.copytree(FORMAT_1 / "search", tmp_path / "search"))
    (tmp_path / "params.json").write_text('{"train.learning_rate": 0.002}')
    (tmp_path / "error.txt").write_text(f"Failure # 1 (occurred at noon)\n{text}")
    search.keep(1, tmp_path)
    assert [(trial.outcome, trial.error) for trial in search.trials] == [("finished", None), ("failed", message)]
    (tmp_path / "error.txt").unlink()
    search.keep(1, tmp_path)
    assert search.trial(1).outcome == "unfinished"


def test_a_search_knows_what_its_trials_start_from(store, run, tmp_path):
    plan = Plan(store, tiny(), parent=run, donor=run)
    search = savqa.Search.open(tmp_path / "search", plan, "model", {})
    trial = _trial(plan, search, 0, {"train.learning_rate": 0}, CPU, fit_here(CPU))
    assert search.manifest["lenders"] == {"init": str(run.path), "generator": str(run.path)}
    assert next(trial) == pytest.approx(max(row.get("held_out/accuracy", 0) for row in run.curves()))
    with pytest.raises(savqa.InputError, match="another init and generator"):
        savqa.Search.open(search.path, Plan(store, plan.config), "model", {})


def test_spaces_are_read_and_checked(store):
    from ray import tune

    given = {
        "model.dropout": tune.uniform(0, 0.3),
        "train.clip": tune.loguniform(1, 9),
        "train.batch": tune.randint(2, 9),
    }
    given |= {"model.streams": [["semantic"], "visual,semantic"], "model.guided": tune.choice([True, False])}
    assert list(load_space(given, Plan(store, tiny()), "model").values()) == [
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
            load_space(bad, Plan(store, tiny()), "model")
