"""Training, searching and other jobs on one private Ray, which they share because it is slow to start."""

import ipaddress
import json
import os
import shutil
import signal
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import ray
import torch
import torch.distributed as dist
from helpers import ALIGNED, CPU, EXACT, SIAMESE, editing, mlflow_runs, state, tiny, train
from torch.testing import assert_close
from typer.testing import CliRunner

import savqa
from ray_jobs.cluster import LOOPBACK, session
from ray_jobs.spread import spread_on_ray
from ray_jobs.train import _meet, _rendezvous, fit_on_ray
from savqa.cli import app
from savqa.files import read_rows, watching
from savqa.scene_graphs.labels import Labels
from savqa.scene_graphs.stages import Generating
from savqa.training.checkpoint import read_progress
from savqa.training.loop import fit

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"

NO_CLOCK = {"seconds": 0, "time": 0}


@pytest.fixture(scope="module")
def cluster():
    """Three CPUs and two pretended GPUs. Every socket is noted, and every web request goes to a local proxy."""
    seen = SimpleNamespace(listening=set(), peers=set(), requests=[])

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            seen.requests.append(self.rfile.readline())

    # An earlier test's download of the detector may have left a connection open in this process.
    earlier = {(connection.laddr, connection.raddr) for connection in psutil.Process().net_connections("tcp")}

    def look():
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            with suppress(psutil.Error):
                for connection in process.net_connections("tcp"):
                    if (connection.laddr, connection.raddr) in earlier:
                        continue
                    seen.listening |= {connection.laddr.ip} if connection.status == "LISTEN" else set()
                    seen.peers |= {connection.raddr.ip} if connection.raddr else set()

    with socketserver.TCPServer(("127.0.0.1", 0), Proxy) as proxy, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        for name in ("http_proxy", "https_proxy"):
            patch.setenv(name, f"http://127.0.0.1:{proxy.server_address[1]}")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
        with watching(look, seconds=3), session(cpus=3):
            yield seen
        proxy.shutdown()


def moments(folder):
    return {name: value for name, value in state(folder).items() if name.endswith("exp_avg")}


def test_three_workers_take_the_same_step_as_one(cluster, files, tmp_path):
    """Two images make a batch: one worker has an image with edges, one an image with none, and one has nothing."""
    with editing(files / "train_sceneGraphs.json") as graphs:
        for item in graphs["train1"]["objects"].values():
            item["relations"] = []
    store, images = savqa.prepare("gqa", files, tmp_path / "store"), ["train0", "train1"]
    Labels.collect(store, images, tiny().generator).save(tmp_path)
    task = Generating(store, tiny(**EXACT), tmp_path, images)
    task.schedule = task.config.set({"generator.train.epochs": 1}).generator.train
    one, three = tmp_path / "one", tmp_path / "three"
    one.mkdir(), three.mkdir()
    fit(task, one, CPU)
    with fit_on_ray(3, "cpu", None) as fit_there:
        fit_there(task, three)
    assert_close(moments(three), moments(one), rtol=1e-4, atol=1e-7)
    assert_close(state(three), state(one), rtol=1e-4, atol=1e-5)
    for ours, theirs in zip(read_rows(three / "metrics.jsonl"), read_rows(one / "metrics.jsonl"), strict=True):
        assert ours | NO_CLOCK == pytest.approx(theirs | NO_CLOCK, rel=1e-5)


def test_sns_and_the_transformers_train_on_ray_as_in_one_process(cluster, store, tmp_path, monkeypatch):
    notes = tmp_path / "notes"
    notes.mkdir()

    def counting_head(inputs, answers, config):
        """A part defined on the spot, as in a notebook cell. It notes how many questions each process scores."""

        def note(head, arguments):
            if not head.training and inputs > config.width:
                with (notes / str(os.getpid())).open("a") as file:
                    file.write("x" * len(arguments[0]))

        head = torch.nn.Linear(inputs, answers)
        head.register_forward_pre_hook(note)
        return head

    # That leaves a last batch of one question, so that there too a worker has nothing.
    changes = EXACT | {"train.batch": 437, "train.epochs": 1, "sns.train.epochs": 1}
    monkeypatch.setenv("SAVQA_STAGES", str(tmp_path / "stages"))
    one = train(store, tmp_path / "one", set=changes, parts={"head": counting_head})
    [sns] = (tmp_path / "stages").glob("**/sns-*/")
    shutil.rmtree(sns)  # The generator is kept: the test above trains one on Ray.
    two = train(store, tmp_path / "two", set=changes, workers=2, parts={"head": counting_head})
    assert sns.exists()
    assert_close(moments(two.path), moments(one.path), rtol=1e-2, atol=1e-5)
    for stage in ("", "sns"):
        for ours, theirs in zip(two.curves(stage), one.curves(stage), strict=True):
            assert ours | NO_CLOCK == pytest.approx(theirs | NO_CLOCK, rel=1e-3)
    assert two.manifest["questions"] % 437 == 1
    held_out = 6 * len(two.images[0].held_out)
    scored = [len(path.read_text()) for path in notes.iterdir() if path.name != str(os.getpid())]
    assert len(scored) == 2
    assert np.sum(scored) == held_out
    assert two.curves()[-1]["held_out/examples"] == held_out


def test_the_aligned_stream_trains_on_ray_as_in_one_process(cluster, store, tmp_path):
    changes = ALIGNED | EXACT | {"model.word_dropout": 0, "graphs": "true", "train.batch": 256, "train.epochs": 1}
    one, two = (train(store, tmp_path / str(workers), set=changes, workers=workers) for workers in (1, 2))
    assert_close(moments(two.path), moments(one.path), rtol=1e-2, atol=1e-4)
    assert two.curves()[-1]["loss"] == pytest.approx(one.curves()[-1]["loss"], rel=1e-3)


def test_a_workers_message_reaches_the_user(cluster, store, tmp_path):
    with pytest.raises(savqa.InputError, match=r"^Training diverged"):
        train(store, tmp_path / "run", graphs="true", address="local", set={"train.learning_rate": 1e30})


def test_more_workers_than_the_cluster_has_fail_at_once(cluster, store, tmp_path):
    with pytest.raises(savqa.InputError, match="Ray has 3 CPUs"):
        train(store, tmp_path / "run", workers=4)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("accelerator", ["mps", "cuda"])
def test_workers_on_the_cpu_exchange_gradients_beside_an_accelerator(tmp_path, monkeypatch, accelerator):
    monkeypatch.setattr(torch._C, "_get_accelerator", lambda: torch.device(accelerator))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    _meet(_rendezvous(tmp_path, {"CPU": 1, "GPU": 0}), 0, 1)
    try:
        dist.all_reduce(total := torch.ones(1))
        assert (dist.get_backend(), total.item()) == ("gloo", 1)
    finally:
        dist.destroy_process_group()
    assert _rendezvous(tmp_path, {"CPU": 1, "GPU": 1}).backend == "nccl"


def test_a_process_keeps_its_gpu_from_job_to_job_and_a_lost_job_is_done_again(cluster, tmp_path):
    def work(job, device):
        if job == "refused":
            raise savqa.InputError("A message.")
        if job == "always fatal" or (job == "fatal" and not (tmp_path / "died").exists()):
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return job, device, os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

    with spread_on_ray(2, "auto", None) as spread:
        results = [*spread(work, range(8)), *(result for job in range(8, 12) for result in spread(work, [job]))]
        jobs, devices, processes, gpus = zip(*results, strict=True)
        assert (sorted(jobs), set(devices)) == (list(range(12)), {"cuda"})
        assert len(set(processes)) == len(set(gpus)) == len(set(zip(processes, gpus, strict=True))) == 2
        assert [result[0] for result in spread(work, ["fatal"])] == ["fatal"]
        assert {result[0] for result in spread(work, ["always fatal", 1, 2], lambda job: ["died"])} == {"died", 1, 2}
        with pytest.raises(savqa.InputError, match=r"^A message"):
            list(spread(work, ["refused"]))


def test_a_killed_search_goes_on_and_survives_failing_trials(cluster, store, tmp_path):
    out, space = tmp_path / "search", tmp_path / "space.json"
    space.write_text(json.dumps({"model.heads": [2, 3], "train.learning_rate": {"log": [1e-4, 1e-2]}}))
    options = ["--preset=tiny", "--graphs=true", "--device=cpu", "--epochs=4", "--set=model.streams=semantic"]
    command = ["tune", str(store.path), f"--out={out}", f"--space={space}", *options]

    def under_way():
        """One trial has a score for good, and MLflow has the search."""
        scored = out.exists() and any(trial.ended and trial.scores for trial in savqa.Search(out).trials)
        return scored and (tmp_path / "mlflow.db").exists() and mlflow_runs(tmp_path)

    alone = os.environ | {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}  # on a Ray of its own, one trial at a time
    with subprocess.Popen([sys.executable, "-m", "savqa", *command, "--trials=99"], env=alone) as first:
        while not under_way():
            assert first.poll() is None
            time.sleep(0.1)
        family = psutil.Process(first.pid).children(recursive=True)
        [home] = (p.environ()["HOME"] for p in family if p.name() == "raylet")
        os.kill(first.pid, signal.SIGKILL)
    assert not [p for p in psutil.wait_procs(family, timeout=15)[1] if p.status() != psutil.STATUS_ZOMBIE]
    assert not Path(home).exists()
    search = savqa.Search(out)
    before = search.trials
    done = {t.number: (search.folder(t.number) / "metrics.jsonl").read_text() for t in before if t.done}
    assert savqa.find_runs(tmp_path) == []
    statuses = {run.info.run_name: run.info.status for run in mlflow_runs(tmp_path)}
    assert statuses["search"] == "KILLED" and "RUNNING" not in statuses.values()

    total = len(before) + 1
    assert "--config" in CliRunner().invoke(app, [*command, f"--trials={total}"], catch_exceptions=False).stdout
    trials = search.trials
    assert [trial.values for trial in trials[:-1]] == [trial.values for trial in before]
    assert [trial for trial in trials if trial.number in done] == [trial for trial in before if trial.done]
    assert done == {number: (search.folder(number) / "metrics.jsonl").read_text() for number in done}
    assert len(trials) == total and all(trial.ended for trial in trials)
    refused = {(t.values["model.heads"], "must divide" in (t.error or "")) for t in trials}
    assert refused == {(2, False), (3, True)}
    assert not list(out.rglob("*.pkl")) and not list(out.rglob("scores.json"))  # No trial met val.

    runs = mlflow_runs(tmp_path)
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = {run.info.run_name: run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id}
    statuses = {f"search-{t.number:03}": "FAILED" if t.error else "FINISHED" for t in trials}
    assert len(runs) == total + 1 and {name: run.info.status for name, run in children.items()} == statuses
    assert (parent.info.status, parent.data.metrics["score"]) == ("FINISHED", search.winner.scores[-1])

    best = savqa.train(store, tmp_path / "best", config=out / "best.json", device="cpu", track=False)
    assert best.config == search.best
    assert max(row.get("held_out/accuracy", 0) for row in best.curves()) == pytest.approx(
        search.winner.scores[-1], abs=5
    )
    with pytest.raises(savqa.InputError, match="another config and space"):
        savqa.tune(store, out, preset="tiny", graphs="true", device="cpu")


def test_a_search_of_format_1_is_extended_and_a_trial_stopped_early_frees_its_two_workers(cluster, tmp_path):
    """No new trial can match the old ones, so ASHA stops it."""
    store, out = (shutil.copytree(FORMAT_1 / name, tmp_path / name) for name in ("store", "search"))
    for file in out.glob("trials/*.json"):
        with editing(file) as trial:
            trial["scores"] = [101.0] * 3
    old = savqa.Search(out)
    before, options = old.trials, {"config": old.config, "space": {"train.learning_rate": {"log": [0.001, 0.01]}}}
    search = savqa.tune(store, out, trials=3, workers=2, device="cpu", track=False, **options)
    assert (search.trials[:2], search.winner, search.manifest["format"]) == (before, before[0], 2)
    assert [trial.outcome for trial in search.trials[2:]] == ["stopped early"]
    assert read_progress(search.folder(2)).epochs == 1
    assert ray.get(ray.remote(num_cpus=3)(lambda: "free").remote(), timeout=60) == "free"


@pytest.mark.parametrize("options", [{"target": "sns"}, {"config": tiny(**SIAMESE, graphs="true")}], ids=["sns", "gat"])
def test_the_default_spaces(cluster, store, tmp_path, options):
    search = savqa.tune(store, tmp_path / "search", trials=1, preset="tiny", device="cpu", track=False, **options)
    assert [trial.error for trial in search.trials] == [None]
    changed = {key for key, value in search.best.flat().items() if value != search.config.flat()[key]}
    assert ("sns.train.learning_rate" if "target" in options else "selfgraph.beta") in changed


def test_ray_stayed_on_this_machine(cluster):
    """Comes last, to judge all that the tests above made Ray do."""
    assert cluster.listening
    for address in cluster.listening | cluster.peers:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    assert cluster.requests == []
