import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote

import psutil
import pytest
from helpers import free_port, mlflow_runs, train

import savqa
from savqa.training import tracking
from savqa.training.mirror import ui_command

FIGURES = {"figures/curves.png", "figures/accuracy.png"}


def client(uri):
    return tracking.load_mlflow().MlflowClient(uri)


def only_run(uri):
    [found] = client(uri).search_runs([client(uri).get_experiment_by_name("savqa").experiment_id])
    return found


@pytest.fixture(scope="module")
def tracked(store, tmp_path_factory):
    out = tmp_path_factory.mktemp("my rüns 100%") / "first"
    train(store, out, track=True, epochs=1)
    return train(store, out, track=True, epochs=2)


def test_a_resumed_training_is_one_whole_mlflow_run(tracked):
    uri = tracking.local_uri(tracked.path.parent)
    found = only_run(uri)
    assert (found.info.status, found.info.run_name) == ("FINISHED", "first")
    assert (found.data.params["model.width"], found.data.params["graphs"]) == ("32", "predicted")
    assert (found.data.tags["train.epochs"], found.data.tags["device"]) == ("2", "cpu")
    assert found.data.metrics["accuracy/scenes/testdev/predicted"] == tracked.scores["accuracy"]
    assert {
        "accuracy/held_out",
        "stages/sns/loss/mil",
        "stages/generator/kept/trained_on/name_recall_k",
        "loss/fused",
    } <= found.data.metrics.keys()
    history = [(m.step, m.value) for m in client(uri).get_metric_history(found.info.run_id, "loss")]
    assert sorted(history) == [(row["step"], row["loss"]) for row in tracked.curves() if "loss" in row]
    figures = {file.path for file in client(uri).list_artifacts(found.info.run_id, "figures")}
    assert figures == FIGURES
    assert {path.name for path in tracked.path.parent.iterdir()} == {"first", "mlflow.db", "mlflow-artifacts"}


@pytest.fixture
def runs(tracked, tmp_path):
    """A folder of one run that a test may move, and whose database knows where it is."""
    folder = shutil.copytree(tracked.path.parent, tmp_path / "old rüns")
    savqa.find_runs(folder)
    return folder


def summary(runs):
    """Each MLflow run's name, folder, status and last epoch."""
    found = mlflow_runs(runs)
    return sorted((r.info.run_name, r.data.tags["savqa.path"], r.info.status, r.data.metrics["epoch"]) for r in found)


def figures(runs):
    """Of each MLflow run, from where the database says that they are."""
    folders = (Path(unquote(found.info.artifact_uri.removeprefix("file://"))) for found in mlflow_runs(runs))
    return [(folder.parents[2], {f"figures/{file.name}" for file in folder.glob("figures/*")}) for folder in folders]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_copied_run_gets_a_record_of_its_own(store, runs):
    [original] = mlflow_runs(runs)
    copy = shutil.copytree(runs / "first", runs / "copy")
    train(store, copy, track=True, epochs=3)
    assert summary(runs) == [("copy", str(copy), "FINISHED", 3), ("first", str(runs / "first"), "FINISHED", 2)]
    assert original.to_dictionary() in [found.to_dictionary() for found in mlflow_runs(runs)]
    assert [run.path for run in savqa.find_runs(runs, "metrics.epoch = 2")] == [runs / "first"]


def test_a_renamed_run_keeps_its_record_though_another_takes_its_name(run, runs):
    [original] = mlflow_runs(runs)
    renamed = (runs / "first").rename(runs / "second")
    shutil.copytree(run.path, runs / "first")  # one that is not tracked
    (shutil.copytree(run.path, runs / "damaged") / "run.json").write_text("[]")
    assert [found.path for found in savqa.find_runs(runs)] == [renamed]
    assert summary(runs) == [("second", str(renamed), "FINISHED", 2)]
    assert mlflow_runs(runs)[0].info.run_id == original.info.run_id


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_folder_of_runs_works_in_its_new_place_and_leaves_the_old_alone(store, runs, tmp_path, carry):
    new = tmp_path / "new"
    carry(runs, new)
    before = contents(runs)
    train(store, new / "first", track=True, epochs=3)
    assert summary(new) == [("first", str(new / "first"), "FINISHED", 3)]
    assert [run.path for run in savqa.find_runs(new)] == [new / "first"]
    assert figures(new) == [(new, FIGURES)]
    assert (contents(runs), runs.exists()) == (before, carry is shutil.copytree)


def test_a_record_that_a_copy_took_over_is_given_back(runs):
    """An earlier savqa left one record for both, which names the copy."""
    copy = shutil.copytree(runs / "first", runs / "copy")
    with closing(sqlite3.connect(runs / "mlflow.db")) as database, database:
        database.execute("UPDATE tags SET value = ? WHERE key = 'savqa.path'", [str(copy)])
    assert {run.path for run in savqa.find_runs(runs)} == {runs / "first", copy}
    assert [row[:2] for row in summary(runs)] == [("copy", str(copy)), ("first", str(runs / "first"))]


def test_on_nfs_each_machine_has_a_database_of_its_own(store, runs, tmp_path, monkeypatch):
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4"), SimpleNamespace(mountpoint=str(runs), fstype="nfs4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shared = (runs / "mlflow.db").read_bytes()
    monkeypatch.setattr("socket.gethostname", lambda: "compute")
    second = train(store, runs / "second", graphs="true", epochs=1, track=True)
    monkeypatch.setattr("socket.gethostname", lambda: "login")
    assert [run.path for run in savqa.find_runs(runs, "params.graphs = 'true'")] == [second.path]
    assert figures(runs) == [(tracking.home(runs), FIGURES)] * 2
    assert tracking.local_uri(runs) in ui_command(runs, 5000)[0]
    assert len(list(tmp_path.glob("cache/savqa/*/mlflow.db"))) == 2 and (runs / "mlflow.db").read_bytes() == shared


def test_tracking_can_be_turned_off(run):
    assert not list(run.path.parent.glob("*mlflow*"))


def test_a_dead_server_loses_nothing_and_the_same_command_catches_up(store, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    run = train(store, tmp_path / "run", graphs="true", track=True)
    assert run.finished
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/elsewhere.db")
    train(store, tmp_path / "run", graphs="true", track=True)
    assert only_run(uri).data.metrics["accuracy/scenes/val/true"] == run.scores["accuracy"]
    assert not (tmp_path / "mlflow.db").exists()


def test_the_ui_serves_the_runs_on_loopback(tracked):
    port = free_port()
    command = [sys.executable, "-m", "savqa", "ui", tracked.path.parent, "--port", str(port)]
    server = subprocess.Popen(command, start_new_session=True, cwd=tracked.path.parent)
    try:
        listening, deadline = [], time.monotonic() + 90
        while not listening and time.monotonic() < deadline and server.poll() is None:
            time.sleep(0.5)
            family = psutil.Process(server.pid).children(recursive=True)
            listening = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
        assert set(listening) == {"127.0.0.1"}
        assert only_run(f"http://127.0.0.1:{port}").info.run_name == "first"
    finally:
        os.killpg(server.pid, 15)
        server.wait()


def test_mlflow_has_real_times_and_says_what_to_choose_by(store, tmp_path):
    before, run, after = time.time(), train(store, tmp_path / "run", graphs="true", track=True), time.time()
    found = only_run(uri := tracking.local_uri(tmp_path))
    times = sorted(m.timestamp / 1000 for m in client(uri).get_metric_history(found.info.run_id, "loss"))
    assert times == pytest.approx([row["time"] for row in run.curves()], abs=0.01, rel=0)
    assert before - 1 <= found.info.start_time / 1000 <= times[0] < times[-1] <= found.info.end_time / 1000 <= after
    assert {name for name in found.data.metrics if "accuracy" in name} == {
        "accuracy/held_out",
        "accuracy/scenes/val/true",
    }
    assert (
        found.inputs.dataset_inputs[0].dataset.name == "scenes"
        and "toy questions" in found.data.tags["mlflow.note.content"]
    )
    assert "/#/experiments/1/runs?workflowType=machine_learning" in ui_command(tmp_path, 5000)[2]
