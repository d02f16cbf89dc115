"""The average head, in ``models/template.npz``.

Its coordinates are millimeters to the left, back and top, from the middle of the ICBM 152 brain.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ..transforms.framing import COARSE_MM, Head, X, Y, Z
from ..volumes.volume import Floats

TEMPLATE_FILE = Path(__file__).parents[2] / "models" / "template.npz"
LEVELS_PER_UNIT = 32
"""The file holds the appearances as bytes."""


@dataclass(frozen=True)
class Points:
    """Some points of the template, and what each appearance shows there."""

    positions_mm: Floats
    values: Floats


@dataclass(frozen=True)
class Template:
    appearances: Floats
    """The mean ``local_contrast`` of each sequence, with and without a skull, on a grid of 4 mm."""
    depth_mm: Floats
    """How far each voxel lies within the brain. Negative outside."""
    origin_mm: Floats

    @property
    def grid_mm(self) -> Floats:
        """Each voxel's coordinates, in the last axis."""
        return self.origin_mm + COARSE_MM * np.moveaxis(np.indices(self.depth_mm.shape), 0, -1)

    def points(self, from_depth_mm: float, count: int, blur_voxels: float = 0.0) -> Points:
        """An even draw from the skull base and from all that lies deeper than that."""
        x_mm, y_mm, z_mm = (self.grid_mm[..., axis] for axis in (X, Y, Z))
        skull_base = (np.abs(x_mm) < 50) & (y_mm > -75) & (y_mm < 30) & (z_mm > -75) & (z_mm < -10)
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(skull_base | (self.depth_mm > from_depth_mm)))
        blurred = ndimage.gaussian_filter(self.appearances, blur_voxels, axes=(1, 2, 3))
        positions_mm = self.grid_mm.reshape(-1, 3)[chosen[:count]]
        return Points(positions_mm.astype(np.float32), blurred.reshape(len(blurred), -1).T[chosen[:count]])

    def save(self, path: Path) -> None:
        levels = (self.appearances * LEVELS_PER_UNIT).round().clip(-127, 127).astype(np.int8)
        depth_mm = self.depth_mm.round().clip(-127, 127).astype(np.int8)
        np.savez_compressed(path, appearances=levels, depth_mm=depth_mm, origin_mm=self.origin_mm)


@cache
def read_template() -> Template:
    with np.load(TEMPLATE_FILE) as file:
        appearances = file["appearances"].astype(np.float32) / LEVELS_PER_UNIT
        return Template(appearances, file["depth_mm"].astype(np.float32), file["origin_mm"])


def local_contrast(head: Head) -> Floats:
    """Structures of about 4 to 20 mm, all brought to one strength, so that shading and lesions weigh little."""
    detail = blur(head, head.coarse, 1.2) - blur(head, head.coarse, 8.0)
    floor = 0.002 + 0.25 * np.median(np.abs(detail[head.mask]))
    return detail / (blur(head, np.abs(detail), 8.0) + floor)


def blur(head: Head, image: Floats, sigma_mm: float) -> NDArray[np.float32]:
    """Smooth an image on the head's coarse grid."""
    steps_mm = [np.ptp(grid_mm) / max(len(grid_mm) - 1, 1) for grid_mm in head.coarse_mm]
    return ndimage.gaussian_filter(image, sigma_mm / np.maximum(steps_mm, COARSE_MM), output=np.float32, truncate=2.5)
