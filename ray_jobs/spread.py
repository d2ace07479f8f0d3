"""Independent jobs, spread over a cluster's CPUs or GPUs."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
import torch

from ray_jobs.cluster import RESTARTS, session, worker_resources
from savqa.exceptions import FOR_THE_USER

Work = Callable[[Any, str], Any]  # takes a job and a device


class _Worker:
    """An actor, since it keeps both what it has loaded and its GPU. Ray gives a task whichever GPU is free."""

    def do(self, work: Work, job: Any, resources: dict[str, int]) -> Any:
        torch.set_num_threads(resources["CPU"])
        return work(job, "cuda" if resources["GPU"] else "cpu")


@contextmanager
def spread_on_ray(workers: int, device: str, address: str | None) -> Iterator[Callable[..., Any]]:
    """Yields a function that does `workers` jobs at a time, and yields their results as they come.

    A worker that dies is replaced, and its job is done again. If it keeps dying, `died` gives that job's result.
    """
    with session(address):
        has = worker_resources(workers, device)
        remote = ray.remote(num_cpus=has["CPU"], num_gpus=has["GPU"], max_restarts=-1, max_task_retries=RESTARTS)
        actors = [remote(_Worker).remote() for _ in range(workers)]

        def spread(work: Work, jobs: Sequence[Any], died: Callable[[Any], Any] | None = None) -> Iterator[Any]:
            idle, waiting, running = list(actors), deque(jobs), dict[Any, tuple[Any, Any]]()
            shared = ray.put(work)  # once, since it may hold a network
            while waiting or running:
                while idle and waiting:
                    actor, job = idle.pop(), waiting.popleft()
                    running[actor.do.remote(shared, job, has)] = actor, job
                [done], _ = ray.wait(list(running))
                actor, job = running.pop(done)
                idle.append(actor)
                try:
                    yield ray.get(done)
                except ray.exceptions.RayTaskError as error:
                    raise (error.cause if isinstance(error.cause, FOR_THE_USER) else error) from None
                except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
                    if not died:
                        raise
                    yield died(job)

        try:
            yield spread
        finally:
            for actor in actors:
                ray.kill(actor)
