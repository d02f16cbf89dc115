"""The processes of one training: a single one, or those that torchrun started."""

import os
import shutil
from typing import Any

import joblib
import torch
from torch import distributed
from torch.utils.data import DataLoader, Dataset

from ..errors import InputError
from ..hardware import choose_device

MAX_WORKERS = 12
BATCHES_IN_FLIGHT = 4
IMAGE_BYTES = 3 * 224 * 224 * 4
"""What each worker may hold in shared memory: so many batches of such images."""


def rank() -> int:
    """This process's number among those of the training."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    """How many processes train together."""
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


def is_follower() -> bool:
    """Only the first process logs, and writes curves."""
    return rank() > 0


def loader_workers(device: torch.device, batch_size: int) -> int:
    """A GPU is fed by the spare cores that a container allows, and its shared memory has room for. A CPU has none."""
    if device.type != "cuda":
        return 0
    room = shutil.disk_usage("/dev/shm").free // (BATCHES_IN_FLIGHT * batch_size * IMAGE_BYTES * count())
    return max(0, min(MAX_WORKERS, joblib.cpu_count() // count() - 1, room))


def make_loader(dataset: Dataset[Any], workers: int, **options: Any) -> DataLoader[Any]:
    """Workers are forked, whatever Python's default is, so that they share the slice cache and do not copy it."""
    options.setdefault("multiprocessing_context", "fork" if workers else None)
    return DataLoader(dataset, num_workers=workers, **options)
