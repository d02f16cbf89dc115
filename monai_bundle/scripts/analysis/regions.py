"""Joining the detector's maps into regions in three dimensions."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from ..transforms.framing import View
from ..volumes.volume import Floats

CELL_PIXELS = 4
GRID_CELLS = 57
ACROSS_SLICES_MM = 7.0
NEIGHBOR_FLOOR_LOGIT = -4.0
MAX_BLEND_LOSS_LOGIT = 3.5
MAX_REGIONS = 12
SEED_LOGIT = -1.0


@dataclass(frozen=True)
class Region:
    cells: NDArray[np.bool_]
    """The region's cells on the maps' grid."""
    peak: float
    """The highest logit of the map in it."""

    def touches(self, small: "Region") -> bool:
        """Whether it comes within a slice and two cells of another's bounding box."""
        (box,) = ndimage.find_objects(small.cells.astype(np.uint8))
        around = (slice(max(span.start - by, 0), span.stop + by) for span, by in zip(box, (1, 2, 2), strict=True))
        return bool(self.cells[tuple(around)].any())


def fine_maps(maps: Tensor) -> Tensor:
    """The detector's 29x29 maps on a grid of 4 pixels: cell i is centered on pixel 4i."""
    return functional.interpolate(maps, (GRID_CELLS, GRID_CELLS), mode="bilinear", align_corners=True)


def to_cells(masks: Tensor) -> Tensor:
    """The fraction of each cell of that grid that masks on the view's pixels cover."""
    return functional.avg_pool2d(functional.pad(masks, (CELL_PIXELS // 2,) * 4), CELL_PIXELS)


def grid_mm(view: View) -> tuple[Floats, Floats, Floats]:
    """Where the maps' slices, rows and columns lie."""
    depths_mm, *in_plane_mm = view.coordinates_mm
    pixels = np.arange(GRID_CELLS) * CELL_PIXELS - 0.5
    rows_mm, columns_mm = (mm[0] + pixels * (mm[1] - mm[0]) for mm in in_plane_mm)
    return depths_mm, rows_mm, columns_mm


def blend_slices(logits: Floats, depths_mm: Floats) -> Floats:
    """Average each map with its neighbors by distance: a tumor continues on the next slice, and noise does not.

    Clear neighbors can take only so much away, so that a plain lesion on a single thick slice is still found.
    Neighbors that are missing count as clear, or the end slices would raise more false alarms than the others.
    """
    weights = np.exp(-0.5 * ((depths_mm[:, None] - depths_mm) / ACROSS_SLICES_MM) ** 2).astype(np.float32)
    above_floor = np.maximum(logits - NEIGHBOR_FLOOR_LOGIT, 0)
    blended = NEIGHBOR_FLOOR_LOGIT + np.tensordot(weights / weights.sum(1).max(), above_floor, axes=1)
    return np.maximum(blended, logits - MAX_BLEND_LOSS_LOGIT)


def find_regions(logits: Floats, bridge: float = 0.0, seed_logit: float = SEED_LOGIT) -> list[Region]:
    """The strongest regions, strongest first. There is always one, however weak, to give a score.

    Pieces that are joined at a level ``bridge`` logits lower are one region, as the parts of a tumor in its edema are.
    """
    level = min(seed_logit, logits.max() - 1)
    labels, count = ndimage.label(logits >= level - bridge, np.ones((3, 3, 3)))
    inside = logits >= level
    labels *= inside
    peaks = np.full(count + 1, -np.inf)
    np.maximum.at(peaks, labels[inside], logits[inside])
    strongest = np.argsort(-peaks)[: min(np.isfinite(peaks).sum(), MAX_REGIONS)]
    return [Region(labels == label, float(peaks[label])) for label in strongest]


def best_sections(region: Region, logits: Floats, count: int) -> tuple[list[int], Tensor]:
    """The slices that show most of a region, and its box on each in view pixels."""
    mass = (expit(logits) * region.cells).sum((1, 2))
    slices = [int(index) for index in np.argsort(-mass)[:count] if mass[index] > 0.3 * mass.max()]
    return slices, torch.stack([bounding_box(torch.from_numpy(region.cells[index])) for index in slices])


def bounding_box(cells: Tensor) -> Tensor:
    """Left, top, right and bottom of some cells, in view pixels."""
    rows, columns = cells.nonzero().T
    return (torch.stack([columns.min() - 0.5, rows.min() - 0.5, columns.max() + 0.5, rows.max() + 0.5])) * CELL_PIXELS
