"""The device and its precision, work on other cores, and batches on their way to a GPU."""

import ctypes
import io
import pickle
import platform
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController, threadpool_limits
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader, Dataset

from savqa.exceptions import InputError

CPU = torch.device("cpu")
SCORED_AT_ONCE = {"cpu": 64, "cuda": 512}


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index or "0").isdecimal()):
        raise InputError(f"The device is {name!r}; it takes auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no device {name}: torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return torch.device(name)


def processors(device: torch.device) -> int:
    """How many GPUs, or else cores, this process may use."""
    if device.type == "cuda":
        return torch.cuda.device_count() if device.index is None else 1
    return torch.get_num_threads()


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    if precision != "auto":
        return precision == "bfloat16"
    # Without the instructions it is emulated, and slower than float32.
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def autocast(device: torch.device, precision: str) -> Iterator[None]:
    # Not cuDNN's attention: it is planned anew for every shape, which made an H100 twelve times slower.
    kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16(device, precision)), sdpa_kernel(kernels):
        yield


def seed(device: torch.device, value: int) -> None:
    """Seeds one device. `torch.manual_seed` visits every kind of device, which is slow enough to show in a step."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(value)
    else:
        torch.default_generator.manual_seed(value)


def keep_freed_memory() -> None:
    """glibc hands every large array back to the system, and the next step pays for each of its pages again."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((-1, 1 << 28), (-3, 1 << 25)):  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
            ctypes.CDLL(None).mallopt(option, size)


@contextmanager
def numpy_on_one_thread() -> Iterator[None]:
    """Its other threads spin after each product. Where torch's come next, a small step takes four times as long."""
    with _numpy_threads().limit(limits=1):
        yield


@cache
def _numpy_threads() -> ThreadpoolController:
    return ThreadpoolController().select(prefix="libscipy_openblas")


ALIGNMENT = 64  # bytes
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


@dataclass(frozen=True)
class Parcel:
    """A batch with all its tensors in one block. It has a hundred, and each would cost a handover and a copy."""

    skeleton: bytes  # never stored: it only passes from a loader to the process that forked it
    block: Tensor

    @classmethod
    def of(cls, batch: Any) -> "Parcel":
        places: list[tuple[Tensor, int]] = []
        size = 0

        class Packer(pickle.Pickler):
            def persistent_id(self, value: Any) -> Any:
                nonlocal size
                if not isinstance(value, Tensor):
                    return None
                places.append((value, size))
                size += value.nbytes + -value.nbytes % ALIGNMENT
                return places[-1][1], value.dtype, value.shape

        Packer(skeleton := io.BytesIO()).dump(batch)
        block = torch.empty(size, dtype=torch.uint8)
        for value, start in places:
            _view(block, start, value.dtype, value.shape).copy_(value)
        return cls(skeleton.getvalue(), block)

    def pin_memory(self) -> "Parcel":
        return Parcel(self.skeleton, self.block.pin_memory())

    def open(self, device: torch.device) -> Any:
        block = self.block.to(device, non_blocking=True)

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, place: Any) -> Tensor:
                return _view(block, *place)

        return Unpacker(io.BytesIO(self.skeleton)).load()


def _view(block: Tensor, start: int, dtype: torch.dtype, shape: torch.Size) -> Tensor:
    return block[start : start + shape.numel() * dtype.itemsize].view(dtype).view(shape)


def moved[Batch](batch: Batch, device: torch.device) -> Batch:
    return batch if device.type == "cpu" else Parcel.of(batch).open(device)


def float32_on_cpu() -> torch.autocast:
    """Attention's matmuls are small and of every shape, and for those a CPU is several times slower in bfloat16."""
    return torch.autocast("cpu", enabled=False)
