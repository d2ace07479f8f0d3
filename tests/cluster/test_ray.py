import ipaddress
import os
import socketserver
import threading
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from helpers import ALIGNED, CPU, EXACT, editing, state, tiny, train
from torch.testing import assert_close

import savqa
from ray_jobs.cluster import session
from ray_jobs.train import fit_on_ray
from savqa.files import read_rows, watching
from savqa.scene_graphs.labels import Labels
from savqa.scene_graphs.stages import Generating
from savqa.training.loop import fit


@pytest.fixture(scope="module")
def cluster():
    """Three workers on any machine, watched: every socket is noted, and every web request goes to a local proxy."""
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
        with watching(look, seconds=1), session(cpus=3):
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
    Labels.collect(store, images).save(tmp_path)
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
        assert ours | {"seconds": 0} == pytest.approx(theirs | {"seconds": 0}, rel=1e-5)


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

    # 218 questions a batch leave a last batch of two, so that there too a worker has nothing.
    changes = EXACT | {"train.batch": 218, "train.epochs": 1, "sns.train.epochs": 1}
    runs = []
    for workers in (1, 3):
        monkeypatch.setenv("SAVQA_STAGES", str(tmp_path / f"stages-{workers}"))
        runs.append(train(store, tmp_path / str(workers), set=changes, workers=workers, parts={"head": counting_head}))
    one, three = runs
    assert_close(moments(three.path), moments(one.path), rtol=1e-2, atol=1e-5)
    for stage in ("", "sns"):
        for ours, theirs in zip(three.curves(stage), one.curves(stage), strict=True):
            assert ours | {"seconds": 0} == pytest.approx(theirs | {"seconds": 0}, rel=1e-3)
    assert three.manifest["questions"] % 218 == 2
    held_out = 6 * len(three.images[0].held_out)
    scored = [len(path.read_text()) for path in notes.iterdir() if path.name != str(os.getpid())]
    assert len(scored) == 3
    assert np.sum(scored) == held_out
    assert three.curves()[-1]["held_out/examples"] == held_out


def test_the_aligned_stream_trains_on_ray_as_in_one_process(cluster, store, tmp_path):
    changes = ALIGNED | EXACT | {"model.word_dropout": 0, "graphs": "true", "train.batch": 256, "train.epochs": 1}
    one, three = (train(store, tmp_path / str(workers), set=changes, workers=workers) for workers in (1, 3))
    assert_close(moments(three.path), moments(one.path), rtol=1e-2, atol=1e-4)
    assert three.curves()[-1]["loss"] == pytest.approx(one.curves()[-1]["loss"], rel=1e-3)


def test_a_workers_message_reaches_the_user(cluster, store, tmp_path):
    with pytest.raises(savqa.InputError, match=r"^Training diverged"):
        train(store, tmp_path / "run", graphs="true", workers=2, set={"train.learning_rate": 1e30})


def test_more_workers_than_the_cluster_has_fail_at_once(cluster, store, tmp_path):
    with pytest.raises(savqa.InputError, match="Ray has 3 CPUs"):
        train(store, tmp_path / "run", workers=4)
    assert not (tmp_path / "run").exists()


def test_ray_stayed_on_this_machine(cluster):
    """Comes last, to judge all that the tests above made Ray do."""
    assert cluster.listening
    for address in cluster.listening | cluster.peers:
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    assert cluster.requests == []
