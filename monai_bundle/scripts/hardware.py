"""Choosing the device and the precision, and tuning memory."""

import ctypes
import platform

import torch

from .errors import InputError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def choose_device(name: str = "auto") -> torch.device:
    """``auto`` is a GPU if there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(f"The device '{name}' is unknown. Use auto, cpu, cuda or cuda:N.") from None
    if device.type != "cpu" and (device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count()):
        raise InputError(f"The device '{name}' is not available on this machine. Use auto or cpu.")
    return device


def has_fast_bf16(device: torch.device) -> bool:
    """Whether bf16 is computed in hardware. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory(up_to_mb: int) -> None:
    """Have glibc reuse the memory of large arrays. Getting it anew for each takes a quarter of a training's time."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, up_to_mb << 20)
