"""Drawing a region on the volume's own slices."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from ..pipeline.findings import Lesion
from ..transforms.framing import Head, View
from ..transforms.resample import linear_weights, resample
from ..volumes.volume import Floats, Volume
from .regions import CELL_PIXELS, Region, grid_mm

ENHANCEMENT_REACH_MM = 4.0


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


def fit_to_enhancement(lesion: Lesion, volume: Volume) -> Lesion:
    """Redraw a small lesion where the signal is half way from its surroundings' to its own, as a reader would.

    The maps' cells are about as large as such a lesion, so they give its place but hardly its size.
    """
    margins = [0, *(round(ENHANCEMENT_REACH_MM / spacing_mm) for spacing_mm in volume.spacing_mm)]
    whole = np.zeros(volume.pixels.shape, bool)
    whole[tuple(slice(at, at + size) for at, size in zip(lesion.corner, lesion.voxels.shape, strict=True))] = (
        lesion.voxels
    )
    (tight,) = ndimage.find_objects(whole.view(np.uint8))
    box = tuple(slice(max(span.start - 2 * by, 0), span.stop + 2 * by) for span, by in zip(tight, margins, strict=True))
    drawn = whole[box]
    signal = ndimage.gaussian_filter(volume.pixels[box], (0, *(0.5 / np.array(volume.spacing_mm))))
    near = np.stack([_within_reach(section, volume) for section in drawn])
    if near.all():
        return lesion
    half_way = (np.median(signal[~near]) + np.percentile(signal[drawn], 90)) / 2
    pieces, _ = ndimage.label(near & (signal > half_way), np.ones((3, 3, 3)))
    if not pieces[drawn].any():
        return lesion
    enhancing = pieces == np.bincount(pieces[drawn & (pieces > 0)]).argmax()
    filled = np.stack([ndimage.binary_fill_holes(section) for section in enhancing])
    return Lesion(filled, (box[0].start, box[1].start, box[2].start), int(filled.sum((1, 2)).argmax()))


def _within_reach(section: NDArray[np.bool_], volume: Volume) -> NDArray[np.bool_]:
    if not section.any():
        return section
    return ndimage.distance_transform_edt(~section, volume.spacing_mm) <= ENHANCEMENT_REACH_MM
