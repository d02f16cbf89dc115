"""The processes of one training: a single one, or those that torchrun started."""

import os

import torch
from torch import distributed

from ..errors import InputError
from ..hardware import choose_device


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def join(device_name: str) -> torch.device:
    """Join the other processes, and return this one's device: a GPU of its own, or the CPU."""
    if "LOCAL_RANK" not in os.environ:
        raise InputError("multi_gpu_train.yaml must be run with torchrun: see docs/training.md.")
    device = choose_device(device_name)
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device


def loader_workers(device: torch.device) -> int:
    """A GPU is fed by the spare cores. Training on the CPU has none to spare."""
    return max(0, min(12, (os.cpu_count() or 1) // count() - 1)) if device.type == "cuda" else 0
