import json
import subprocess
import sys

import pytest


def savqa(*arguments):
    return subprocess.run([sys.executable, "-m", "savqa", *map(str, arguments)], capture_output=True, text=True)


def test_from_files_to_a_score(scenes, tmp_path):
    store, run, answers = tmp_path / "store", tmp_path / "run", tmp_path / "answers.json"
    savqa("prepare", "gqa", scenes, "--out", store, "--splits", "train,val", "--max-images", 20).check_returncode()
    trained = savqa("train", store, "--out", run, "--preset", "tiny", "--set", "model.width=16", "--no-track")
    assert "epoch 2 of 2" in trained.stderr
    assert json.loads((run / "config.json").read_text())["model.width"] == 16
    savqa("predict", run, store, "--split", "val", "--out", answers).check_returncode()
    evaluated = json.loads(savqa("evaluate", run, store, "--json").stdout)
    questions = json.loads((scenes / "val_balanced_questions.json").read_text())
    (tmp_path / "asked.json").write_text(json.dumps(dict(list(questions.items())[:120])))
    scored = savqa("score", "gqa", tmp_path / "asked.json", answers).stdout
    assert scored.startswith(f"Accuracy {evaluated['accuracy']:.2f} ± {evaluated['margin']:.2f} on 120 questions.")
    assert f"{evaluated['accuracy']:.2f} ± " in savqa("compare", run).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["score", "gqa", "absent.json", "other.json"], "Cannot read absent.json"),
        (["prepare", "gqa", "absent", "--out", "store"], "There is no folder"),
        (["train", "absent", "--out", "run"], "absent is not a store"),
        (["train", "absent", "--out", "run", "--set", "width"], "KEY=VALUE"),
        (["ui", "absent"], "absent has no mlflow.db"),
    ],
)
def test_a_mistake_gives_one_message(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = savqa(*arguments)
    assert done.returncode == 1
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())
