"""Where on a slice a lesion may be pasted: anywhere in the brain, from the cortex to the posterior fossa."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..datasets.entry import Entry
from ..labels import NOT_BRAIN
from ..transforms.filters import gaussian_smooth
from ..transforms.framing import Head, View, X, Y, Z
from .drawing import radius_in

GRID_PIXELS = 4
"""Sites lie on a grid of this many pixels."""
MIDDLE = slice(GRID_PIXELS // 2, None, GRID_PIXELS)
PICTURE_BRAIN = (98.0, 112.0, 76.0, 76.0)
"""A picture's plane is unknown. In any plane, this ellipse leaves out the tongue and the neck."""
MIN_SITES = 30
SCALP_MM = 15.0
STRIPPED_MARGIN_MM = 4.0
VAULT_DEPTH_MM = (18.0, 100.0)
"""Depths below the top of the head between which the skull holds nothing but brain."""
FOSSA_DEPTH_MM = 142.0
FOSSA_HALF_WIDTH_MM = 45.0
TISSUE_RANGE = (0.65, 1.4)
"""The signal of brain tissue, as a multiple of its median."""
MAX_TISSUE_VARIATION = 0.22


def find_sites(images: Tensor, view: View, head: Head, entry: Entry) -> list[Tensor | None]:
    """For each slice, the rows and columns of even tissue well inside the head, or None if it has hardly any."""
    if entry.label == NOT_BRAIN:
        return [None] * len(images)
    mean = functional.avg_pool2d(images, GRID_PIXELS)
    smooth = gaussian_smooth(mean, 0.8)
    variation = (gaussian_smooth(functional.avg_pool2d(images**2, GRID_PIXELS), 0.8) - smooth**2).clamp(min=0).sqrt()
    margin_mm = SCALP_MM if entry.has_skull else STRIPPED_MARGIN_MM
    cell_mm = GRID_PIXELS * (1.0 if entry.is_picture else view.pixel_mm)
    inside = np.stack([_inset(section) * cell_mm > margin_mm for section in (smooth > 0.06).numpy()])
    if entry.has_skull and not entry.is_picture:
        inside &= _cranial_cavity(view, head)
    elif entry.has_skull:
        inside &= (radius_in(PICTURE_BRAIN) < 1).numpy()[MIDDLE, MIDDLE]
    if not inside.any():
        return [None] * len(images)
    tissue = mean[torch.from_numpy(inside)].median()
    even = (mean > TISSUE_RANGE[0] * tissue) & (mean < TISSUE_RANGE[1] * tissue)
    even &= (variation < MAX_TISSUE_VARIATION * tissue) & torch.from_numpy(inside)
    sites = [(section.nonzero() * GRID_PIXELS + GRID_PIXELS // 2).to(torch.uint8) for section in even]
    return [points if len(points) >= MIN_SITES else None for points in sites]


def _inset(section: NDArray[np.bool_]) -> NDArray[np.floating]:
    """Each cell's distance from the outline of the head."""
    return ndimage.distance_transform_edt(np.pad(ndimage.binary_fill_holes(section), 1))[1:-1, 1:-1]


def _cranial_cavity(view: View, head: Head) -> NDArray[np.bool_]:
    """The vault, and below it what lies behind the clivus. The face and the neck are left out."""
    depths_mm, rows_mm, columns_mm = view.coordinates_mm
    grids_mm = np.meshgrid(depths_mm, rows_mm[MIDDLE], columns_mm[MIDDLE], indexing="ij", sparse=True)
    x_mm, y_mm, z_mm = (grids_mm[view.patient_axes.index(axis)] for axis in (X, Y, Z))
    depth_mm = head.bounds_mm[Z, 1] - z_mm
    from_back_mm = head.bounds_mm[Y, 1] - y_mm
    from_middle_mm = np.abs(x_mm - head.bounds_mm[X].mean())
    vault = (depth_mm > VAULT_DEPTH_MM[0]) & (depth_mm < VAULT_DEPTH_MM[1]) & (from_middle_mm < 62)
    temporal = (depth_mm >= VAULT_DEPTH_MM[1]) & (depth_mm < 125) & (from_back_mm < 135) & (from_middle_mm < 58)
    fossa = (depth_mm >= 125) & (depth_mm < FOSSA_DEPTH_MM) & (from_middle_mm < FOSSA_HALF_WIDTH_MM)
    return vault | temporal | (fossa & (from_back_mm > 22) & (from_back_mm < 108))
