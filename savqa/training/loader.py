"""Batches are made on the CPU, by other processes where that pays, and moved to a device in one copy."""

import os
import shutil
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import torch

from savqa.hardware import CAN_FORK, Parcel, forked, numpy_on_one_thread

WORTHWHILE = 8  # batches for each loader, below which starting it costs more than it saves
SHARED_MEMORY = "/dev/shm"  # through which batches pass. A container may have only 64 MB of it.
NEEDED = {"cpu": 1 << 27, "cuda": 1 << 30}  # bytes of it for each loader
_lent = 0  # threads whose cores are with loaders. Those wait while held-out images are scored, which takes them back.


def _room(device: torch.device) -> int:
    """How many loaders there can be. Only a forked one shares the store's pages, and can call a notebook's part."""
    if not CAN_FORK or not os.access(SHARED_MEMORY, os.W_OK):
        return 0
    return shutil.disk_usage(SHARED_MEMORY).total // NEEDED[device.type]


@contextmanager
def fed[Job, Batch](
    load: Callable[[Job], Batch],
    jobs: Iterable[Job],
    count: int,
    device: torch.device,
    slow: bool = False,
    packed: bool = False,
) -> Iterator[Iterator[Any]]:
    """The batches of `count` jobs, in order: on the device, or `packed` as parcels.

    A GPU leaves the cores to loaders. A CPU spares some only for batches that are `slow` to make.
    """
    global _lent
    before, on_gpu = (torch.get_num_threads(), _lent), device.type == "cuda"
    cores = sum(before)
    spare = min(cores - 1 if on_gpu else cores // 2 * slow, _room(device))
    loaders = min(spare, count // WORTHWHILE)

    def arriving() -> Generator[Any, None, None]:
        if not (loaders or on_gpu):
            yield from map(load, jobs)
            return
        for parcel in forked(lambda job: None if (x := load(job)) is None else Parcel.of(x), jobs, loaders, on_gpu):
            yield parcel if packed or parcel is None else parcel.open(device)

    # Threads change rounding, so their number must not depend on how much of a training is left.
    torch.set_num_threads(cores - (_lent := spare))
    try:
        with numpy_on_one_thread(), closing(arriving()) as stream:
            yield stream
    finally:
        threads, _lent = before
        torch.set_num_threads(threads)
