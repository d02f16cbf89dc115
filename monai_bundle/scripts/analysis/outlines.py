"""Drawing a region on the volume's own slices, and measuring it."""

import contourpy
import numpy as np
import torch
from scipy import ndimage

from ..transforms.framing import Head, View
from ..transforms.resample import linear_weights, resample
from ..volumes.volume import Floats, Volume
from .regions import Region, grid_mm
from .results import Outline

MAX_CONTOUR_POINTS = 80
DIRECTIONS = np.random.default_rng(0).normal(size=(200, 3))
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)


def region_points(region: Region, view: View) -> Floats:
    """The centers of a region's cells, as x, y and z along the head's axes."""
    points_mm = np.stack([mm[index] for mm, index in zip(grid_mm(view), region.cells.nonzero(), strict=True)], axis=1)
    return points_mm[:, np.argsort(view.patient_axes)]


def trace(region: Region, logits: Floats, view: View, head: Head, volume: Volume) -> tuple[Outline, ...]:
    """The contours at half the region's highest probability, on each slice that has one, the largest first."""
    near = ndimage.maximum_filter(region.cells, (1, 3, 3))
    probability = torch.from_numpy(logits).sigmoid() * torch.from_numpy(near)
    axes = [head.axes[axis] for axis in view.patient_axes]
    steps_mm = (view.step_mm, 4 * view.pixel_mm, 4 * view.pixel_mm)
    weights, starts = [], []
    for dimension, (axis, source_mm, step_mm) in enumerate(zip(axes, grid_mm(view), steps_mm, strict=True)):
        matrix = linear_weights(source_mm, axis.coordinates_mm, step_mm)
        reached = np.flatnonzero(matrix @ near.any(tuple({0, 1, 2} - {dimension})))
        if not len(reached):
            return ()
        weights.append(matrix[reached[0] : reached[-1] + 1])
        starts.append(int(reached[0]))
    order = np.argsort([axis.index for axis in axes])
    block = resample(probability, weights).numpy().transpose(order)
    first, top, left = (starts[dimension] for dimension in order)
    level = block.max() / 2
    mass = (block * (block > level)).sum((1, 2))
    return tuple(
        Outline(
            slice_index=first + index,
            sop_instance_uid=volume.sop_instance_uids[first + index],
            frame=volume.frames[first + index],
            contours=tuple(_contours(block[index], level, left, top)),
        )
        for index in np.argsort(-mass, kind="stable")[: np.count_nonzero(mass)].tolist()
    )


def _contours(section: Floats, level: float, left: int, top: int) -> list[tuple[tuple[float, float], ...]]:
    lines = contourpy.contour_generator(z=np.pad(section, 1)).lines(level)
    corners = [np.asarray(line) + np.array([left - 0.5, top - 0.5]) for line in lines]
    return [tuple(map(tuple, line[:: len(line) // MAX_CONTOUR_POINTS + 1].round(1).tolist())) for line in corners]


def box_of(outline: Outline) -> tuple[float, float, float, float]:
    points = np.concatenate(outline.contours)
    (left, top), (right, bottom) = points.min(0).tolist(), points.max(0).tolist()
    return left, top, right, bottom


def measure(outlines: tuple[Outline, ...], volume: Volume) -> tuple[Floats, float]:
    """The center in the patient's coordinates, and the longest diameter."""
    in_plane = volume.pixel_steps_mm[::-1]  # contours are (column, row)
    points_mm = np.concatenate(
        [volume.positions_mm[o.slice_index] + (np.concatenate(o.contours) - 0.5) @ in_plane for o in outlines]
    )
    return points_mm.mean(0), float(np.ptp(points_mm @ DIRECTIONS.T, axis=0).max())
