"""Resampling one axis at a time, by true coordinates, so that uneven spacing and gaps are honored."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import torch
from torch import Tensor

from ..volumes.volume import Floats

BLOCKS = 8
SMALL_VOXELS = 1 << 19


def linear_weights(source_mm: Floats, target_mm: Floats, spacing_mm: float, width_mm: float = 0.0) -> Floats:
    """The matrix that interpolates at each target and averages over ``width_mm``. Outside the source it gives 0."""
    order = np.argsort(source_mm)
    ordered_mm = source_mm[order]
    samples = max(1, ceil(width_mm / spacing_mm - 0.01))
    points_mm = target_mm[:, None] + ((np.arange(samples) + 0.5) / samples - 0.5) * width_mm
    position = np.interp(points_mm, ordered_mm, np.arange(len(order)))
    inside = (points_mm >= ordered_mm[0] - spacing_mm / 2) & (points_mm <= ordered_mm[-1] + spacing_mm / 2)
    below = position.astype(int)
    rows = np.arange(len(target_mm))[:, None]
    weights = np.zeros((len(target_mm), len(order)), np.float32)
    np.add.at(weights, (rows, order[below]), (1 - position + below) * inside / samples)
    np.add.at(weights, (rows, order[np.minimum(below + 1, len(order) - 1)]), (position - below) * inside / samples)
    return weights


def resample(voxels: Tensor, weights: Sequence[Floats]) -> Tensor:
    """Apply one matrix to each of the three axes, first those that shrink the volume most."""
    for axis in sorted(range(3), key=lambda axis: weights[axis].shape[0] / weights[axis].shape[1]):
        # The matrix is nearly diagonal, so on the CPU a few of its rows at a time, each with its own band, are cheaper.
        blocks = min(len(weights[axis]), BLOCKS if voxels.is_cpu and voxels.numel() > SMALL_VOXELS else 1)
        voxels = torch.cat([_apply(rows, voxels, axis) for rows in np.array_split(weights[axis], blocks)], axis)
    return voxels


def _apply(rows: Floats, voxels: Tensor, axis: int) -> Tensor:
    used = np.flatnonzero(rows.any(0)).tolist() or [0]
    band = voxels.narrow(axis, used[0], used[-1] + 1 - used[0])
    matrix = torch.as_tensor(rows[:, used[0] : used[-1] + 1], dtype=voxels.dtype, device=voxels.device)
    if axis == 0:
        return (matrix @ band.flatten(1)).unflatten(1, band.shape[1:])
    return torch.bmm(matrix.expand(len(band), -1, -1), band) if axis == 1 else band @ matrix.T
