"""Jobs done ahead by forked processes, which share this one's memory, end with it, and answer in order."""

import sys
from collections.abc import Callable, Generator, Iterable
from typing import Any

from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, Dataset

from savqa.errors import InputError

CAN_FORK = sys.platform == "linux"  # Elsewhere the system's own libraries do not survive it.


class _Work(Dataset[Any]):
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self.work = work

    def __getitem__(self, job: Any) -> Any:
        try:
            return self.work(job)
        except InputError as error:
            return error  # A DataLoader would bury its message in a traceback.


def forked(
    work: Callable[[Any], Any], jobs: Iterable[Any], processes: int, pin_memory: bool = False
) -> Generator[Any, None, None]:
    """Each job's result. With no `processes`, this one does the work."""
    # Left alone, numpy would start a thread for every core in each process.
    fork: Any = {"multiprocessing_context": "fork", "worker_init_fn": lambda _: threadpool_limits(1)}
    options = {"num_workers": processes, **fork} if processes else {}
    for result in DataLoader(_Work(work), None, sampler=jobs, collate_fn=lambda x: x, pin_memory=pin_memory, **options):
        if isinstance(result, InputError):
            raise result
        yield result
