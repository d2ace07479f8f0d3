import os
import subprocess
import sys
import time

import psutil
import pytest
from helpers import free_port, train

from savqa.training import tracking


def client(uri):
    import mlflow  # after savqa has turned its telemetry off

    return mlflow.MlflowClient(uri)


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
    assert figures == {"figures/curves.png", "figures/accuracy.png"}
    assert (tracked.path.parent / "mlflow.db").exists()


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
