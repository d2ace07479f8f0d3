"""A cluster of two nodes on this machine, joined by its address, with an MLflow server."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
import yaml
from helpers import SIAMESE, free_port, mlflow_runs, train
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.cluster_utils import Cluster

import ray_jobs
import savqa
from ray_jobs.cluster import environment, private, session, unprobing
from savqa.data import jobs
from savqa.data.stage import open_graphs
from savqa.files import read_rows
from savqa.models.inputs import shown_graphs
from savqa.training import tracking
from savqa.training.checkpoint import read_progress
from savqa.workflows.workers import spreader

FILES = Path(ray_jobs.__file__).parent
APART = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
# Two machines joined by a cable and to nothing else. Neither sees the other's processes.
HEAD = """
    ip link set lo up && ip link add head type veth peer name login
    ip address add 192.0.2.1/24 dev head && ip link set head up
    mkfifo "$WORK/ready"
    unshare --net --pid --fork --mount-proc bash -ec "$LOGIN" login "$@" &
    login=$!
    ray start --head --node-ip-address=192.0.2.1 --port=6379 --num-cpus=1 --include-dashboard=false \\
        --object-store-memory=100000000 --temp-dir="$HOME/ray"
    ip link set login netns $login
    echo > "$WORK/ready"
    wait $login
"""
LOGIN = """
    read < "$WORK/ready"
    ip link set lo up && ip address add 192.0.2.2/24 dev login && ip link set login up
    python -m savqa "$@" --address 192.0.2.1:6379
    cat /proc/[0-9]*/comm > "$WORK/left"
"""


@pytest.fixture(scope="module")
def address():
    with private() as folder, environment({"RAY_TMPDIR": folder}):
        Path(folder, "ray").mkdir()
        options = {"num_cpus": 1, "object_store_memory": 1 << 27, "node_ip_address": "127.0.0.1"}
        with unprobing(folder):
            # A forked process drops the exit handlers, and would crash as it freed the nodes that they hold.
            cluster = Cluster(True, head_node_args=options | {"include_dashboard": False}, shutdown_at_exit=False)
            cluster.add_node(**options)
        try:
            yield cluster.address
        finally:
            cluster.shutdown()


@pytest.fixture
def server(tmp_path, monkeypatch):
    port = free_port()
    options = ["--backend-store-uri", f"sqlite:///{tmp_path}/server.db", "--port", str(port), "--workers", "1"]
    command, environment = [sys.executable, "-m", "mlflow", "server", *options], os.environ | tracking.SETTINGS
    with subprocess.Popen(command, env=environment, cwd=tmp_path, start_new_session=True) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.5)
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
            yield
        finally:
            os.killpg(process.pid, signal.SIGTERM)


def test_a_killed_worker_is_replaced_and_the_run_ends_as_one(address, server, store, tmp_path):
    notes, out = tmp_path / "notes", tmp_path / "run"
    notes.mkdir()

    def mortal_head(inputs, answers, config):
        """Notes where it trains. The second worker is killed once, after the first epoch."""

        def note(head, arguments):
            if head.training:
                (notes / f"{ray.get_runtime_context().get_node_id()} {os.getpid()}").touch()
                if torch.distributed.get_rank() and read_progress(out).epochs and not (tmp_path / "killed").exists():
                    (tmp_path / "killed").touch()
                    os.kill(os.getpid(), signal.SIGKILL)

        head = torch.nn.Linear(inputs, answers)
        head.register_forward_pre_hook(note)
        return head

    options = {"graphs": "true", "set": SIAMESE, "epochs": 3, "parts": {"head": mortal_head}}
    interrupt = signal.getsignal(signal.SIGINT)
    run = train(store, out, workers=2, address=address, track=True, **options)
    assert signal.getsignal(signal.SIGINT) is interrupt
    nodes, processes = map(set, zip(*(path.name.split() for path in notes.iterdir()), strict=True))
    assert (len(nodes), len(processes), run.finished) == (2, 4, True)
    assert [row["epoch"] for row in run.curves()[1:]] == [1, 2, 3]
    [found] = mlflow_runs(tmp_path)
    assert (found.info.status, found.data.metrics["epoch"]) == ("FINISHED", 3)
    assert not (tmp_path / "mlflow.db").exists()


def test_the_nodes_build_the_stages_and_get_what_one_process_does(address, store, tmp_path, monkeypatch):
    notes, changes = tmp_path / "notes", {"train.epochs": 1, "precision": "float32"}
    notes.mkdir()

    def noting(*arguments):
        spread = spreader(*arguments)

        def noted(work, job, device):
            (notes / f"{work.__name__} {ray.get_runtime_context().get_node_id()}").touch()
            return work(job, device)

        return spread and (lambda work, jobs: spread(partial(noted, work), jobs))

    monkeypatch.setattr(jobs, "FOR_A_WORKER", 30)
    monkeypatch.setattr("savqa.workflows.train.spreader", noting)
    graphs = []
    for name, where in (("here", {}), ("there", {"workers": 2, "address": address})):
        monkeypatch.setenv("SAVQA_STAGES", str(tmp_path / f"{name}-stages"))
        run = train(store, tmp_path / name, set=changes, **where)
        graphs.append(open_graphs(shown_graphs(store, "train", run.config, run.path, training=True))[1])
    works, nodes = zip(*(path.name.split() for path in notes.iterdir()), strict=True)
    assert (len(works), len({*works}), len({*nodes})) == (4, 2, 2)  # Each node has trained, and has labelled.
    assert list(graphs[0]) == list(graphs[1])
    here, there = (np.concatenate([scene.confidences for scene in x.values()]) for x in graphs)
    assert np.mean(np.abs(here - there) < 1e-3) > 0.99


def test_reproduce_spreads_its_experiments_over_the_cluster(address, store, tmp_path):
    report = savqa.reproduce(store, tmp_path, size="tiny", seeds=2, only=["exp14"], address=address).read_text()
    runs = savqa.find_runs(tmp_path / "runs")
    assert [run.manifest["provenance"][0]["threads"] for run in runs] == [1, 1]  # a node's one CPU
    assert "<td>2, sd " in report


@pytest.mark.parametrize("on_ray", [False, True])
def test_sigterm_leaves_a_checkpoint(request, store, tmp_path, on_ray):
    out, where = tmp_path / "run", ["--workers", "2", "--address", request.getfixturevalue("address")] * on_ray
    options = ["--preset=tiny", "--graphs=true", "--device=cpu", "--no-track", "--epochs=1", "--set=train.batch=1"]
    command = [sys.executable, "-m", "savqa", "train", store.path, "--out", out, *options, *where]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not read_rows(out / "metrics.jsonl") and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
        message = process.communicate()[1]
    progress = read_progress(out)
    assert progress.step > 0 and progress.epochs == 0
    assert f"checkpoint at step {progress.step}" in message and "Traceback" not in message and process.returncode
    assert not (out / "stop").exists()


def test_a_login_node_without_ray_trains_on_the_cluster(store, tmp_path):
    cable = [*APART, "ip", "link", "add", "type", "veth"]
    if not shutil.which("unshare") or subprocess.run(cable, capture_output=True).returncode:
        pytest.skip("network namespaces cannot be made here, or iproute2 is not installed")
    options = ["--preset=tiny", "--graphs=true", "--device=cpu", "--no-track", "--epochs=1"]
    command = [*APART, "bash", "-ec", HEAD, "head", "train", store.path, "--out", tmp_path / "run", *options]
    variables = {"LOGIN": LOGIN, "WORK": str(tmp_path), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with private() as folder, unprobing(folder):
        subprocess.run(command, env=os.environ | variables, check=True, timeout=300)
    assert savqa.Run(tmp_path / "run").finished
    assert set((tmp_path / "left").read_text().split()) <= {"bash", "cat"}


def test_a_missing_token_is_named(address, tmp_path):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH_TOKEN")}
    command = [sys.executable, "-c", f"from ray_jobs.cluster import session\nwith session({address!r}): pass"]
    said = subprocess.run(command, env=variables | {"HOME": str(tmp_path)}, capture_output=True, text=True).stderr
    assert "InputError: Cannot join the Ray cluster" in said and "token" in said.split("InputError:")[-1]


def test_an_address_without_a_port_is_refused():
    with pytest.raises(savqa.InputError, match="Check --address"), session("127.0.0.1"):
        pass


def test_the_launchers_file_is_valid_and_starts_every_machine():
    config = prepare_config(yaml.safe_load((FILES / "cluster.yaml").read_text()))
    validate_config(config)
    [kind] = config["available_node_types"].values()
    assert kind["min_workers"] == len(config["provider"]["worker_ips"])
    # Only the first autoscaler leaves the head out of that count.
    assert "RAY_enable_autoscaler_v2=0 &&" in config["head_start_ray_commands"][-1]
    assert all(config[f"{node}_start_ray_commands"][0].endswith("ray stop") for node in ("head", "worker"))
    assert "ssh_private_key" in config["auth"]


def test_slurm_gives_each_ray_node_its_cpus(tmp_path):
    """Every program that the script calls is a stand-in that notes its arguments."""
    for name in ("srun", "scontrol", "getent", "timeout", "savqa"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/calls\necho node\n')
        (tmp_path / name).chmod(0o755)
    job = {"JOB_ID": "1", "JOB_NODELIST": "node[1-2]", "JOB_NUM_NODES": "2", "CPUS_PER_TASK": "32"}
    variables = {f"SLURM_{name}": value for name, value in job.items()} | {"PATH": f"{tmp_path}:{os.defpath}"}
    subprocess.run(["bash", FILES / "slurm.sbatch", "train", tmp_path], env=variables, check=True, capture_output=True)
    starts = [line.split("ray start") for line in (tmp_path / "calls").read_text().splitlines() if "ray start" in line]
    assert ["--cpus-per-task=32" in srun and "--num-cpus=32" in ray for srun, ray in starts] == [True, True]


def test_a_node_reads_its_own_copy_of_the_same_store_only(store, files, tmp_path, monkeypatch):
    copy = shutil.copytree(store.path, tmp_path / "copy", ignore=shutil.ignore_patterns("stages"))
    other = savqa.prepare("gqa", files, tmp_path / "other", max_images=3)
    for local, used in ((copy, copy), (other.path, store.path), (tmp_path / "absent", store.path)):
        monkeypatch.setenv("SAVQA_LOCAL_STORE", str(local))
        found = pickle.loads(pickle.dumps(store))
        assert (found.path, found.regions.table.folder.parent, found.split("val").folder.parent) == (
            store.path,
            used,
            used,
        )
