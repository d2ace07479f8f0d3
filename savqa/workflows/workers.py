"""Where work runs: in this process, or on Ray. One worker needs no Ray."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from savqa.data.jobs import Spread
from savqa.exceptions import check_count
from savqa.hardware import choose_device
from savqa.task import Fit
from savqa.training.monitor import fit_here


def fitter(workers: int, device: str, address: str | None = None) -> AbstractContextManager[Fit]:
    check_count("workers", workers)
    if workers == 1 and not address:
        return nullcontext(fit_here(choose_device(device)))
    from ray_jobs.train import fit_on_ray

    return fit_on_ray(workers, device, address)


def spreader(workers: int, device: str, address: str | None) -> Spread | None:
    """Its workers start only once there are jobs, and end with them."""

    def spread(work: Any, jobs: Sequence[Any]) -> Iterator[Any]:
        from ray_jobs.spread import spread_on_ray

        with spread_on_ray(min(workers, len(jobs)), device, address) as on_ray:
            yield from on_ray(work, jobs)

    return spread if workers > 1 or address else None
