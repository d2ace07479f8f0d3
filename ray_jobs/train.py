"""The one loop as Ray Train workers."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray
import torch
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch.config import _TorchBackend
from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError

from ray_jobs.cluster import RESTARTS, is_private, scratch_in, session, worker_resources
from savqa.exceptions import FOR_THE_USER
from savqa.task import Fit, Task
from savqa.training.loop import fit
from savqa.training.monitor import narrated, stoppable
from savqa.training.step import Team

log = logging.getLogger(__name__)


@contextmanager
def fit_on_ray(workers: int, device: str, address: str | None) -> Iterator[Fit]:
    """Yields the loop on `workers` workers. The store and the folders they train in must be on storage they share."""
    with session(address):
        yield on_workers(workers, worker_resources(workers, device))


def on_workers(workers: int, resources: dict[str, int]) -> Fit:
    scaling = ScalingConfig(num_workers=workers, use_gpu=bool(resources["GPU"]), resources_per_worker=resources)

    def attempt(task: Task, folder: Path) -> None:
        with scratch_in(folder) as scratch:
            TorchTrainer(
                _work,
                train_loop_config={"task": task, "folder": folder, "threads": resources["CPU"]},
                torch_config=_rendezvous(scratch, resources) if is_private() else None,
                scaling_config=scaling,
                # A fresh name, or Ray would resume an earlier attempt of its own; the folder does the resuming.
                run_config=RunConfig(name=uuid.uuid4().hex, storage_path=scratch),
            ).fit()

    def run(task: Task, folder: Path) -> None:
        log.info("  on %d Ray workers", workers)
        with stoppable(folder), narrated(task, folder):
            for restarts_left in range(RESTARTS, -1, -1):
                try:
                    return attempt(task, folder)
                except TrainingFailedError as error:
                    causes = [getattr(x, "_base_exc", x) for x in getattr(error, "worker_failures", {}).values()]
                    if message := next((cause for cause in causes if isinstance(cause, FOR_THE_USER)), None):
                        raise message from None
                    # Ray's own restarts would also repeat a mistake in the user's code, and hide it for minutes.
                    if not (restarts_left and all(map(_is_lost_worker, causes))):
                        raise
                    log.warning("  A worker was lost. New ones go on from the last checkpoint.")

    return run


def _is_lost_worker(cause: BaseException) -> bool:
    """Ray may notice first, or the other workers when they next exchange gradients."""
    lost = WorkerHealthCheckFailedError, ray.exceptions.RayError, dist.DistError
    return isinstance(cause, lost) or (isinstance(cause, RuntimeError) and "gloo" in str(cause))


def _work(job: dict[str, Any]) -> None:
    torch.set_num_threads(job["threads"])
    fit(job["task"], job["folder"], get_device(), Team(distributed=True))


def _rendezvous(folder: str, resources: dict[str, int]) -> "FileRendezvous":
    # Left to itself, torch sets up only the backend of the machine's accelerator, even for workers on the CPU.
    return FileRendezvous(backend="nccl" if resources["GPU"] else "gloo", file=Path(folder, "rendezvous"))


class _FileBackend(_TorchBackend):
    def on_start(self, worker_group: Any, config: "FileRendezvous") -> None:
        size = len(worker_group)
        ray.get([worker_group.execute_single_async(rank, _meet, config, rank, size) for rank in range(size)])


def _meet(config: "FileRendezvous", rank: int, size: int) -> None:
    store = dist.FileStore(str(config.file), size)
    dist.init_process_group(
        config.backend, store=store, rank=rank, world_size=size, timeout=timedelta(seconds=config.timeout_s)
    )


@dataclass
class FileRendezvous(TorchConfig):
    """Workers on one machine meet through a file, since torch's own meeting point listens on every interface."""

    file: Path | None = None

    @property
    def backend_cls(self) -> type:
        return _FileBackend
