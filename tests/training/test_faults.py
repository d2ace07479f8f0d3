import resource
import signal
import subprocess
import sys
import time

import pytest
from filelock import FileLock
from helpers import editing, mlflow_runs, state, train
from torch.testing import assert_close

import savqa
from savqa.training import checkpoint, loop

QUICK = ["--preset", "tiny", "--graphs", "true", "--device", "cpu"]


def command(*arguments):
    return [sys.executable, "-m", "savqa", *map(str, arguments)]


def interrupt(arguments, when, how):
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        while not when():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode


def test_an_interrupted_prepare_finishes_and_a_finished_one_stands(files, store, tmp_path):
    out = tmp_path / "store"
    for how, part in ((signal.SIGINT, "train"), (signal.SIGKILL, "regions")):
        interrupt(command("prepare", "gqa", files, "--out", out), (tmp_path / ".store.partial" / part).exists, how)
        assert not out.exists()
    assert savqa.prepare("gqa", files, out).manifest["fingerprint"] == store.manifest["fingerprint"]
    made = (out / "store.json").stat().st_mtime_ns
    savqa.prepare("gqa", files, out)
    with pytest.raises(savqa.InputError, match="will not be overwritten"):
        savqa.prepare("gqa", files, out, max_images=3)
    with editing(files / "val_sceneGraphs.json") as graphs:
        del graphs["val0"]
    with pytest.raises(savqa.InputError, match="will not be overwritten"):
        savqa.prepare("gqa", files, out)
    assert (out / "store.json").stat().st_mtime_ns == made


def test_interruptions_end_in_one_mlflow_run_and_the_same_weights(store, tmp_path):
    out = tmp_path / "runs" / "run"
    training = command("train", store.path, "--out", out, "--epochs", 4, *QUICK)

    def migrating():
        return any(path.stat().st_size > 60_000 for path in out.parent.glob("**/mlflow.db"))

    # Another run, which may have finished by then, is killed while MLflow sets up their database.
    interrupt(command("train", store.path, "--out", out.with_name("first"), *QUICK), migrating, signal.SIGKILL)
    for how in (signal.SIGKILL, signal.SIGINT):
        step = checkpoint.read_progress(out).step
        interrupt(training, lambda step=step: checkpoint.read_progress(out).step > step, how)
    subprocess.run(training, check=True)
    assert_close(state(out), state(train(store, tmp_path / "whole", graphs="true", epochs=4).path), rtol=0, atol=0)
    assert [found.info.status for found in mlflow_runs(out.parent) if found.info.run_name == "run"] == ["FINISHED"]


def test_a_full_disk_stops_with_a_message_and_keeps_the_checkpoint(store, tmp_path):
    out = train(store, tmp_path / "run", graphs="true", epochs=1).path
    before, longer = state(out), command("train", store.path, "--out", out, "--epochs", 2, "--no-track", *QUICK)
    room = (out / checkpoint.STATE).stat().st_size // 2  # Past it, a write fails as on a full disk.
    done = subprocess.run(
        longer,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room,) * 2),
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert checkpoint.STATE in done.stderr and "Make room" in done.stderr
    assert_close(state(out), before, rtol=0, atol=0)
    assert train(store, out, graphs="true", epochs=2).finished
    assert not [*out.glob(".tmp*"), *out.glob(".*.partial")]


def test_divergence_stops_with_the_last_good_checkpoint(store, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "learning_rate", lambda _, step, steps: 1e-3 if step < steps / 2 else 1e30)
    with pytest.raises(savqa.InputError, match="diverged"):
        train(store, tmp_path / "run", graphs="true")
    assert not savqa.Run(tmp_path / "run").finished
    assert checkpoint.read_progress(tmp_path / "run").epochs == 1
    assert all(value.isfinite().all() for value in state(tmp_path / "run").values())


def test_a_second_command_keeps_out_of_a_folder_in_use(scenes, store, tmp_path):
    out = tmp_path / "out"
    for second in (
        lambda: savqa.prepare("gqa", scenes, out),
        lambda: train(store, out),
        lambda: savqa.tune(store, out, preset="tiny"),
        lambda: savqa.reproduce(store, out),
        lambda: savqa.demo(out),
    ):
        with FileLock(tmp_path / ".out.busy"), pytest.raises(savqa.InputError, match="Another command"):
            second()
    assert not out.exists()
