"""Finding the head in a volume, and cutting it into upright square slices for the networks."""

from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from ..volumes.volume import Axis, Floats, UnusableImageError, Volume
from .resample import linear_weights, resample

VIEW_PIXELS = 224
SLICE_STEP_MM = 4.0
COARSE_MM = 4.0
CRANIUM_HEIGHT_MM = 130.0
X, Y, Z = range(3)
VIEW_AXES = {X: (X, Z, Y), Y: (Y, Z, X), Z: (Z, Y, X)}
"""For each slicing axis, the patient axes of a view's slices, rows and columns."""


@dataclass(frozen=True)
class Head:
    """What a volume shows, whether or not it is a head. All triples are in the order x, y, z."""

    voxels: Tensor
    """The volume's pixels, scaled to lie between 0 and 1."""
    axes: tuple[Axis, Axis, Axis]
    coarse: Floats
    """The voxels on a grid of about 4 mm."""
    coarse_mm: tuple[Floats, ...]
    mask: NDArray[np.bool_]
    """The tissue in ``coarse``."""
    bounds_mm: Floats
    """Lowest and highest coordinate of the tissue. For x and y, of the cranium alone, without the shoulders."""


@dataclass(frozen=True)
class View:
    """Upright square slices of a head."""

    patient_axes: tuple[int, int, int]
    """The patient axis of the slices, the rows and the columns."""
    coordinates_mm: tuple[Floats, Floats, Floats]
    pixel_mm: float
    step_mm: float
    slab_mm: float
    """The thickness averaged into each slice, or 0 where the slices are the volume's own."""

    def cut(self, voxels: Tensor, axes: tuple[Axis, Axis, Axis]) -> Tensor:
        """Resample a volume's voxels, or a mask on the same grid, to this view."""
        ordered = [axes[axis] for axis in self.patient_axes]
        widths_mm = (self.slab_mm, self.pixel_mm, self.pixel_mm)
        return _resample_axes(voxels, ordered, list(self.coordinates_mm), widths_mm)


def find_head(volume: Volume, device: torch.device | str = "cpu") -> Head:
    """Scale a volume's intensities, and find the bounds of its tissue."""
    steps = [ceil(length / 96) for length in volume.pixels.shape]
    sample = np.sort(volume.pixels[:: steps[0], :: steps[1], :: steps[2]], axis=None)  # faster than np.percentile
    low, high = (float(sample[round(fraction * (len(sample) - 1))]) for fraction in (0.005, 0.998))
    if np.isnan(sample[-1]) or not np.isfinite(high - low) or high <= low:
        raise UnusableImageError("the images are blank")
    pixels = torch.as_tensor(volume.pixels, device=device)
    voxels = torch.add(pixels.new_tensor(-low / (high - low)), pixels, alpha=1 / (high - low)).clamp_(0, 1)
    axes = volume.axes
    grids = [_steps(axis, axis.coordinates_mm.min(), axis.coordinates_mm.max(), COARSE_MM) for axis in axes]
    coarse_mm = tuple(grid for grid, _ in grids)
    coarse = _resample_axes(voxels, list(axes), list(coarse_mm), tuple(width for _, width in grids)).cpu().numpy()
    mask = _tissue(coarse, volume.normal_axis)
    heights_mm = coarse_mm[Z][mask.any((X, Y))]
    cranium = mask[:, :, coarse_mm[Z] >= heights_mm.max() - CRANIUM_HEIGHT_MM]
    occupied_mm = (coarse_mm[X][cranium.any((Y, Z))], coarse_mm[Y][cranium.any((X, Z))], heights_mm)
    return Head(voxels, axes, coarse, coarse_mm, mask, np.array([(mm.min(), mm.max()) for mm in occupied_mm]))


def frame(head: Head, slicing_axis: int, step_mm: float = SLICE_STEP_MM) -> View:
    """Slices across ``slicing_axis``: the volume's own if they are thick, otherwise slabs of about ``step_mm``."""
    through, down, across = VIEW_AXES[slicing_axis]
    axis = head.axes[through]
    low, high = head.bounds_mm[through]
    depths_mm, slab_mm = _steps(axis, low - COARSE_MM, high + COARSE_MM, step_mm)
    side_mm = 1.04 * np.ptp(head.bounds_mm[[down, across]], axis=1).max() + COARSE_MM
    offsets_mm = ((np.arange(VIEW_PIXELS) + 0.5) / VIEW_PIXELS - 0.5) * side_mm
    rows_mm = head.bounds_mm[down].mean() + (-offsets_mm if down == Z else offsets_mm)
    return View(
        patient_axes=(through, down, across),
        coordinates_mm=(depths_mm, rows_mm, head.bounds_mm[across].mean() + offsets_mm),
        pixel_mm=float(side_mm / VIEW_PIXELS),
        step_mm=slab_mm or axis.spacing_mm,
        slab_mm=slab_mm,
    )


def _steps(axis: Axis, low_mm: float, high_mm: float, step_mm: float) -> tuple[Floats, float]:
    """Rising positions between the bounds, and the width to average at each. None lies in a gap."""
    own_mm = np.sort(axis.coordinates_mm)
    own_mm = own_mm[(own_mm >= low_mm) & (own_mm <= high_mm)]
    if axis.spacing_mm >= 0.74 * step_mm or len(own_mm) == 1:
        return own_mm, 0.0
    count = max(1, int((np.ptp(own_mm) + axis.spacing_mm) / step_mm))
    grid_mm = (own_mm[0] + own_mm[-1]) / 2 + (np.arange(count) - (count - 1) / 2) * step_mm
    return grid_mm[np.abs(grid_mm[:, None] - own_mm).min(1) <= step_mm / 2], step_mm


def _resample_axes(voxels: Tensor, axes: list[Axis], targets_mm: list[Floats], widths_mm: tuple[float, ...]) -> Tensor:
    weights = {
        axis.index: linear_weights(axis.coordinates_mm, target_mm, axis.spacing_mm, width_mm)
        for axis, target_mm, width_mm in zip(axes, targets_mm, widths_mm, strict=True)
    }
    return resample(voxels, [weights[i] for i in range(3)]).permute([axis.index for axis in axes]).contiguous()


def _tissue(coarse: Floats, normal_axis: int) -> NDArray[np.bool_]:
    """The sizable connected bodies that stand out from the air, which is gray in some phase-sensitive images."""
    corners = np.moveaxis(coarse, normal_axis, 0)[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    air = np.percentile(corners, 25)
    labels, _ = ndimage.label(np.abs(coarse - air) > 0.09)
    sizes = np.bincount(labels.ravel(), minlength=2)
    sizes[0] = 0
    if not sizes.any():
        raise UnusableImageError("the images are blank")
    return (sizes >= 0.1 * sizes.max())[labels]
