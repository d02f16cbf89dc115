"""Writing a trained network out as a bundle of its own."""

import shutil
from pathlib import Path

import torch
from torch import nn


def start_bundle(bundle_root: str, output_dir: str) -> None:
    """Copy the bundle's code and configs to ``output_dir``, which must lie outside it."""
    source, target = Path(bundle_root).resolve(), Path(output_dir).resolve()
    if target.is_relative_to(source):
        raise ValueError(
            f"Training does not write into the bundle that it runs from. Set --output_dir outside {source}."
        )
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__", "models"), dirs_exist_ok=True)


def save_weights(network: nn.Module, output_dir: str) -> None:
    """Save at half precision, which halves the file; the fast paths compute in 16 bits anyway."""
    weights = {
        name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    path = Path(output_dir) / "models" / "model.pt"
    path.parent.mkdir(exist_ok=True)
    torch.save(weights, path)
