"""Resampling one axis at a time, by true coordinates, so that uneven spacing and gaps are honored."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import torch
from torch import Tensor

from ..volumes.volume import Floats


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
        matrix = torch.as_tensor(weights[axis], dtype=voxels.dtype, device=voxels.device)
        if axis == 0:
            voxels = (matrix @ voxels.flatten(1)).unflatten(1, voxels.shape[1:])
        else:
            voxels = matrix @ voxels if axis == 1 else voxels @ matrix.T
    return voxels
