"""Which device and which precision."""

import torch

from savqa.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (index or "0").isdecimal()):
        raise InputError(f"The device is {name!r}; it takes auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"There is no device {name}: torch sees {torch.cuda.device_count()} GPUs. Use --device cpu.")
    return torch.device(name)


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    if precision != "auto":
        return precision == "bfloat16"
    # Without the instructions it is emulated, and slower than float32.
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bfloat16(device, precision))
