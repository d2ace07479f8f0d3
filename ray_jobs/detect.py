"""The detector as Ray actors."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import ray
import torch
from ray.util import ActorPool

from ray_jobs.cluster import session, worker_resources
from savqa.data.regions.detecting import Job, Spread, detect
from savqa.data.regions.detector import Detector


class _Worker:
    def __init__(self, name: str, device: str, threads: int) -> None:
        torch.set_num_threads(threads)
        self.detector = Detector(name, device)

    def do(self, job: Job) -> list[str]:
        return detect(self.detector, job)


@contextmanager
def detect_on_ray(name: str, workers: int, device: str, address: str | None) -> Iterator[Spread]:
    """The photos and the store must be on storage that the workers share."""
    with session(address):
        has = worker_resources(workers, device)
        actor = ray.remote(num_cpus=has["CPU"], num_gpus=has["GPU"])(_Worker)
        actors = [actor.remote(name, "cuda" if has["GPU"] else "cpu", has["CPU"]) for _ in range(workers)]

        def spread(jobs: Sequence[Job]) -> Iterator[list[str]]:
            return ActorPool(actors).map(lambda worker, job: worker.do.remote(job), list(jobs))

        try:
            yield spread
        finally:
            for worker in actors:
                ray.kill(worker)
