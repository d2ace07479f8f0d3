"""Work on many photos or images, cut into jobs for this machine's cores or for a cluster's workers."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from savqa.hardware import CAN_FORK, forked
from savqa.progress import progress

Job = Sequence[tuple[str, Path, Path]]  # images, their photos, and where the result of each goes
# Does work, given a job and a device, on Ray's workers. The results come in any order.
Spread = Callable[[Callable[[Any, str], Any], Sequence[Any]], Iterable[Any]]
BATCH, MOST_BATCHES = 16, 64  # photos that a GPU takes at once, and batches in a job
FOR_A_CORE, FOR_A_WORKER = 128, 2048  # images
NETWORK = threading.Lock()  # A user's detector or backbone need not be safe to call from several threads.


def pieces[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[n : n + size] for n in range(0, len(items), size)]


def derive(todo: Job, here: Callable[[Job], None], elsewhere: Callable[[Sequence[Job]], Iterable[Any]] | None) -> None:
    """Works through photos in jobs. Each result is a file of its own, so that nothing is lost by stopping."""
    size = BATCH * min(1 + len(todo) // (BATCH * MOST_BATCHES), MOST_BATCHES)
    jobs = pieces(todo, size)
    for _ in progress(
        elsewhere(jobs) if elsewhere and jobs else map(here, jobs), f"Batches of {size:,} photos", len(jobs)
    ):
        pass


def in_batches(work: Callable[[Job], None], job: Job, device: torch.device) -> None:
    """`work` holds `NETWORK` only while it needs the device, so that other cores read and write meanwhile."""
    if device.type == "cuda":
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            list(threads.map(work, pieces(job, BATCH)))
    else:
        for one in pieces(job, 1):  # One photo fills a CPU, and alone it gets the very result that `ask` gives it.
            work(one)


def at_once(device: torch.device) -> int:
    """How many photos it takes to keep `in_batches` busy."""
    return BATCH * torch.get_num_threads() if device.type == "cuda" else 1


def each_image[T](work: Callable[[str], T], images: Sequence[str], spread: Spread | None = None) -> Iterator[T]:
    """Each image's result, in order. One image is too little to share among threads, so each core takes its own."""
    if spread and len(images) > FOR_A_WORKER:
        yield from _on_workers(work, images, spread)
        return
    jobs = pieces(images, FOR_A_CORE)
    cores = min(torch.get_num_threads(), len(jobs) // 2) if CAN_FORK else 1
    yield from chain.from_iterable(forked(lambda job: [*map(work, job)], jobs, cores if cores > 1 else 0))


def _on_workers[T](work: Callable[[str], T], images: Sequence[str], spread: Spread) -> Iterator[T]:
    jobs, early, due = list(enumerate(pieces(images, FOR_A_WORKER))), dict[int, list[T]](), 0
    for n, results in spread(lambda job, _: (job[0], [*each_image(work, job[1])]), jobs):
        early[n] = results
        while due in early:
            yield from early.pop(due)
            due += 1
