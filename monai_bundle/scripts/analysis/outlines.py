"""Drawing a region on the volume's own slices."""

import numpy as np
import torch
from scipy import ndimage

from ..pipeline.findings import Lesion
from ..transforms.framing import Head, View
from ..transforms.resample import linear_weights, resample
from ..volumes.volume import Floats
from .regions import CELL_PIXELS, Region, grid_mm


def region_points(region: Region, view: View) -> Floats:
    """The centers of a region's cells, as x, y and z along the head's axes."""
    points_mm = np.stack([mm[index] for mm, index in zip(grid_mm(view), region.cells.nonzero(), strict=True)], axis=1)
    return points_mm[:, np.argsort(view.patient_axes)]


def trace(region: Region, logits: Floats, view: View, head: Head) -> Lesion | None:
    """The voxels above half the region's highest probability. None if it lies in the margin around the images."""
    near = ndimage.maximum_filter(region.cells, (1, 3, 3))
    probability = torch.from_numpy(logits).sigmoid() * torch.from_numpy(near)
    axes = [head.axes[axis] for axis in view.patient_axes]
    steps_mm = (view.step_mm, CELL_PIXELS * view.pixel_mm, CELL_PIXELS * view.pixel_mm)
    weights, starts = [], []
    for dimension, (axis, source_mm, step_mm) in enumerate(zip(axes, grid_mm(view), steps_mm, strict=True)):
        matrix = linear_weights(source_mm, axis.coordinates_mm, step_mm)
        reached = np.flatnonzero(matrix @ near.any(tuple({0, 1, 2} - {dimension})))
        if not len(reached):
            return None
        weights.append(matrix[reached[0] : reached[-1] + 1])
        starts.append(int(reached[0]))
    order = np.argsort([axis.index for axis in axes])
    block = resample(probability, weights).numpy().transpose(order)
    first, top, left = (starts[dimension] for dimension in order)
    inside = block > block.max() / 2
    return Lesion(inside, (first, top, left), int((block * inside).sum((1, 2)).argmax())) if inside.any() else None
