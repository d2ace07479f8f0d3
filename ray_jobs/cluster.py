"""Joins the user's Ray cluster, or starts a private one that listens on loopback and contacts nothing."""

import os
import secrets
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import psutil
import ray
from ray._common.network_utils import node_ip_address_from_perspective
from ray._private import ray_constants, services
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node
from ray._private.parameter import RayParams

from ray_jobs import sweeper
from savqa.exceptions import InputError

MOST_CPUS = 16  # a worker
RESTARTS = 3  # of work whose worker is lost
OBJECT_STORE = 1 << 28  # bytes, which is plenty since stores travel as paths
GUEST = "savqa-command"  # the name of a node that lasts as long as one command
TOKEN = secrets.token_hex(32)  # one a process, as Ray keeps the first that it reads
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
QUICK = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one more process to start, whose warnings the loop does not read
}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # the node is 127.0.0.1, and never asks the network for its address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": LOOPBACK,
    "NCCL_SOCKET_IFNAME": LOOPBACK,
}


@contextmanager
def session(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """Ray for the length of a block. One that the user has started is used, and left running."""
    address = address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        stack.enter_context(environment(QUICK))
        if threading.current_thread() is threading.main_thread():
            # Ray Train leaves its own handler behind, which at a later Ctrl-C would start a Ray with the defaults.
            stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT) or signal.SIG_DFL)
        if not ray.is_initialized():
            if address and address != "local":
                _join(stack, address)
            else:
                _start(stack, cpus)
            stack.callback(ray.shutdown)
        yield


def _join(stack: ExitStack, address: str) -> None:
    try:
        own_node = {} if address.startswith("ray://") else _ensure_node(stack, address)
        ray.init(address, logging_level="ERROR", log_to_driver=False, **own_node)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {error} Check --address.") from None


def _ensure_node(stack: ExitStack, address: str) -> dict[str, str]:
    """A command needs a Ray node on its own machine. A login node has none, so it gets one that takes no work.

    Returns the options by which `ray.init` finds that node.
    """
    ensure_token_if_auth_enabled(create_token_if_missing=False)  # or Ray's client ends the process for want of one
    head, running_here = services.canonicalize_bootstrap_address(address), services.find_node_ids()
    addresses_here = {found.address for interface in psutil.net_if_addrs().values() for found in interface}
    for node in services.GcsClient(address=head).get_all_node_info().values():
        is_here = node.node_id.hex() in running_here and node.node_manager_address in addresses_here
        if is_here and node.state == node.ALIVE and node.node_name != GUEST:
            return {}
    folder, ip = stack.enter_context(_swept()), node_ip_address_from_perspective(head)
    nothing = {"num_cpus": 0, "num_gpus": 0, "memory": 0, "object_store_memory": OBJECT_STORE}
    options = RayParams(gcs_address=head, node_ip_address=ip, node_name=GUEST, temp_dir=folder, **nothing)
    with environment({sweeper.MARK: folder}):
        guest = Node(options, shutdown_at_exit=False)
    stack.callback(guest.kill_all_processes, check_alive=False, allow_graceful=True)
    return {"_node_ip_address": ip, "_temp_dir": folder}


@contextmanager
def _swept() -> Iterator[str]:
    """A folder for Ray's sockets and logs. It goes when the command ends, with the processes that are marked by it."""
    folder = tempfile.mkdtemp(prefix="savqa", dir="/tmp")  # TMPDIR can be too long for a socket's name.
    command = [sys.executable, "-P", sweeper.__file__, folder]
    # Without this variable, a process that renames itself wipes the environment by which the sweeper knows it.
    with environment({"SPT_NOENV": "1"}), subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield folder


@contextmanager
def private() -> Iterator[str]:
    """While this lasts, Ray listens on loopback alone. Yields a folder for `unprobing`."""
    with ExitStack() as stack:
        stack.enter_context(environment(PRIVATE | {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", TOKEN)}))
        # Ray read that first variable when it was imported.
        stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
        ray_constants.ENABLE_RAY_CLUSTER = False
        yield stack.enter_context(_swept())


def unprobing(folder: str) -> AbstractContextManager[None]:
    """A Ray that starts here leaves the clouds' metadata addresses alone, since this file is in its home."""
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    return environment({"HOME": folder, sweeper.MARK: folder, "PYTHONUSERBASE": site.getuserbase()})


def _start(stack: ExitStack, cpus: int | None) -> None:
    folder, home = stack.enter_context(private()), str(Path.home())
    with unprobing(folder):
        ray.init(
            "local",
            num_cpus=cpus,
            include_dashboard=False,
            object_store_memory=OBJECT_STORE,
            logging_level="ERROR",
            log_to_driver=False,
            runtime_env={"env_vars": {"HOME": home}},
            _temp_dir=folder,
        )


def scratch_in(folder: Path) -> AbstractContextManager[str]:
    """A folder for Ray's own files on shared storage. Any that a killed command left there go first."""
    for stale in folder.glob(".ray-*"):
        shutil.rmtree(stale, ignore_errors=True)
    return tempfile.TemporaryDirectory(prefix=".ray-", dir=folder, ignore_cleanup_errors=True)


def is_private() -> bool:
    return all(node["NodeManagerAddress"] == "127.0.0.1" for node in ray.nodes())


def on_gpus(device: str) -> bool:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"The device is {device!r}; Ray places its workers itself, so give auto, cpu or cuda.")
    return device == "cuda" or (device == "auto" and ray.cluster_resources().get("GPU", 0) > 0)


def capacity(device: str) -> int:
    """How many workers fit."""
    return int(ray.cluster_resources().get("GPU" if on_gpus(device) else "CPU", 0))


def worker_resources(workers: int, device: str) -> dict[str, int]:
    """What each worker gets. Ray would wait for ever for workers that do not fit, so that fails here."""
    nodes, on_gpu = [node["Resources"] for node in ray.nodes() if node["Alive"]], on_gpus(device)
    gpus = sum(node.get("GPU", 0) for node in nodes)
    for cpus in range(MOST_CPUS, 0, -1):
        if sum(min(node.get("CPU", 0) // cpus, node.get("GPU", 0) if on_gpu else workers) for node in nodes) >= workers:
            return {"CPU": cpus, "GPU": int(on_gpu)}
    has = f"{sum(node.get('CPU', 0) for node in nodes):.0f} CPUs and {gpus:.0f} GPUs"
    each, remedy = ("a CPU and a GPU", ", or --device cpu") if on_gpu else ("a CPU", "")
    raise InputError(f"--workers {workers} takes {each} for each, and Ray has {has}. Ask for fewer{remedy}.")


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
