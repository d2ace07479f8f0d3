"""Independent jobs, spread over a cluster's CPUs or GPUs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import ray
import torch

from ray_jobs.cluster import session, worker_resources
from savqa.errors import FOR_THE_USER

Work = Callable[[Any, str], Any]  # takes a job and a device


def _do(work: Work, job: Any, resources: dict[str, int]) -> Any:
    torch.set_num_threads(resources["CPU"])
    return work(job, "cuda" if resources["GPU"] else "cpu")


@contextmanager
def spread_on_ray(workers: int, device: str, address: str | None) -> Iterator[Callable[[Work, Sequence[Any]], Any]]:
    """Yields a function that does `workers` jobs at a time, and yields their results as they come.

    Ray hands a job whose worker dies to another.
    """
    with session(address):
        has, running = worker_resources(workers, device), list[Any]()
        # Without max_calls, a worker on a GPU would be replaced after each job, and lose what it has loaded.
        remote = ray.remote(num_cpus=has["CPU"], num_gpus=has["GPU"], max_calls=0)(_do)

        def spread(work: Work, jobs: Sequence[Any]) -> Iterator[Any]:
            waiting = (remote.remote(work, job, has) for job in jobs)
            running.extend(islice(waiting, workers))
            while running:
                [done], rest = ray.wait(running)
                running[:] = [*rest, *islice(waiting, 1)]
                try:
                    result = ray.get(done)
                except ray.exceptions.RayTaskError as error:
                    raise (error.cause if isinstance(error.cause, FOR_THE_USER) else error) from None
                yield result

        try:
            yield spread
        finally:
            for task in running:
                ray.cancel(task, force=True)
