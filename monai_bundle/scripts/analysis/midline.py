"""Which side of the head a lesion is on."""

import numpy as np
from scipy import ndimage, optimize

from ..transforms.framing import Head, X, Y, Z
from ..volumes.volume import Floats
from .coverage import MAX_END_SHARE, MIN_SPAN_MM, section_shares
from .results import Side

HALF_WIDTH_MM = 75.0
MIDLINE_MM = 6.0


class Midline:
    """The plane about which the cranium is most symmetric. Points are in the coordinates of the head's axes."""

    def __init__(self, head: Head) -> None:
        (right_mm, left_mm), top_mm = head.bounds_mm[X], head.bounds_mm[Z, 1]
        self.center_mm = np.array([(right_mm + left_mm) / 2, head.bounds_mm[Y].mean(), top_mm - 70])
        self.plane: Floats = np.zeros(3)
        cut_right, cut_left = section_shares(head, X)[[0, -1]] > MAX_END_SHARE[X]
        if cut_right != cut_left:  # part of a sagittal series: measure from the side that is there
            self.center_mm[X] = left_mm - HALF_WIDTH_MM if cut_right else right_mm + HALF_WIDTH_MM
        elif left_mm - right_mm >= MIN_SPAN_MM[X]:
            self.plane = self._fit(head)

    def side(self, points_mm: Floats) -> Side:
        offsets_mm = self._offsets(points_mm, self.plane)[0]
        if min(np.mean(offsets_mm > 2 * MIDLINE_MM), np.mean(offsets_mm < -2 * MIDLINE_MM)) > 0.15:
            return "bilateral"
        if abs(offsets_mm.mean()) < MIDLINE_MM:
            return "midline"
        return "left" if offsets_mm.mean() > 0 else "right"

    def _offsets(self, points_mm: Floats, plane: Floats) -> tuple[Floats, Floats]:
        """Signed distances from a plane given as yaw and roll in degrees and a shift, and its normal."""
        normal = np.array([1, *np.tan(np.radians(plane[:2]))])
        normal /= np.linalg.norm(normal)
        return (points_mm - self.center_mm) @ normal - plane[2], normal

    def _fit(self, head: Head) -> Floats:
        indices = np.argwhere(head.mask & (head.coarse_mm[Z] > head.bounds_mm[Z, 1] - 150))
        indices = indices[:: max(1, len(indices) // 2500) | 1]
        points_mm = np.stack([grid[index] for grid, index in zip(head.coarse_mm, indices.T, strict=True)], axis=1)
        # Bright lesions and fat are capped, and the outline of the head counts beside its contents.
        image = ndimage.gaussian_filter(np.minimum(head.coarse, 0.6) + 0.3 * head.mask, 0.7)
        own = image[tuple(indices.T)]

        def asymmetry(plane: Floats, points_mm: Floats, own: Floats) -> float:
            offsets_mm, normal = self._offsets(points_mm, plane)
            mirrored_mm = points_mm - 2 * offsets_mm[:, None] * normal
            at = [
                np.interp(mm, grid, np.arange(len(grid)))
                for mm, grid in zip(mirrored_mm.T, head.coarse_mm, strict=True)
            ]
            return float(np.abs(ndimage.map_coordinates(image, at, order=1) - own).mean())

        guesses = (np.array([yaw, roll, 0.0]) for yaw in range(-40, 41, 8) for roll in (-12, 0, 12))
        start = min(guesses, key=lambda plane: asymmetry(plane, points_mm[::3], own[::3]))
        simplex = start + np.vstack([np.zeros(3), 4 * np.eye(3)])
        options = {"initial_simplex": simplex, "xatol": 0.5, "fatol": 1.0, "maxfev": 60}
        return optimize.minimize(asymmetry, start, (points_mm, own), method="Nelder-Mead", options=options).x
