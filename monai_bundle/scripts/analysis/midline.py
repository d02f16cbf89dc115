"""Which side of the head a lesion is on, and where in it."""

import numpy as np
from scipy import ndimage, optimize

from ..results import Side, Triple
from ..transforms.framing import Head, X, Y, Z
from ..volumes.volume import Floats
from .coverage import MAX_END_FRACTION, MIN_SPAN_MM, section_fractions

HALF_WIDTH_MM = 75.0
CENTER_DEPTH_MM = 70.0
FITTED_DEPTH_MM = 150.0
FITTED_POINTS = 2500
MIDLINE_MM = 6.0
BILATERAL_FRACTION = 0.15
YAWS_DEGREES = range(-40, 41, 8)
ROLLS_DEGREES = (-12, 0, 12)


class Midline:
    """The plane about which the cranium is most symmetric. Points are in the coordinates of the head's axes."""

    def __init__(self, head: Head) -> None:
        (right_mm, left_mm), top_mm = head.bounds_mm[X], head.bounds_mm[Z, 1]
        self.center_mm = np.array([(right_mm + left_mm) / 2, head.bounds_mm[Y].mean(), top_mm - CENTER_DEPTH_MM])
        self.normal: Floats = np.eye(3)[X]
        cut_right, cut_left = section_fractions(head, X)[[0, -1]] > MAX_END_FRACTION[X]
        if cut_right != cut_left:  # part of a sagittal series: measure from the side that is there
            self.center_mm[X] = left_mm - HALF_WIDTH_MM if cut_right else right_mm + HALF_WIDTH_MM
        elif left_mm - right_mm >= MIN_SPAN_MM[X]:
            self._fit(head)

    def side(self, points_mm: Floats) -> Side:
        """Bilateral if much of the lesion lies well on each side."""
        offsets_mm = (points_mm - self.center_mm) @ self.normal
        if min(np.mean(offsets_mm > 2 * MIDLINE_MM), np.mean(offsets_mm < -2 * MIDLINE_MM)) > BILATERAL_FRACTION:
            return "bilateral"
        if abs(offsets_mm.mean()) < MIDLINE_MM:
            return "midline"
        return "left" if offsets_mm.mean() > 0 else "right"

    def place(self, points_mm: Floats) -> Triple:
        """The center of the points: to the left of the midline, and behind and above the middle of the head."""
        backward = np.cross(np.eye(3)[Z], self.normal)
        backward /= np.linalg.norm(backward)
        axes = np.array([self.normal, backward, np.cross(self.normal, backward)])
        x, y, z = (axes @ (points_mm.mean(0) - self.center_mm)).round(1).tolist()
        return x, y, z

    def _fit(self, head: Head) -> None:
        mirror = _Mirror(head)
        guesses = [np.array([yaw, roll, 0.0]) for yaw in YAWS_DEGREES for roll in ROLLS_DEGREES]
        errors = [mirror.asymmetry(self.center_mm, _normal(guess), every=3) for guess in guesses]
        start = guesses[int(np.argmin(errors))]

        def asymmetry(plane: Floats) -> float:
            return mirror.asymmetry(self.center_mm + plane[2] * _normal(plane), _normal(plane))

        simplex = start + np.vstack([np.zeros(3), 4 * np.eye(3)])
        options = {"initial_simplex": simplex, "xatol": 0.5, "fatol": 1.0, "maxfev": 60}
        plane = optimize.minimize(asymmetry, start, method="Nelder-Mead", options=options).x
        self.normal = _normal(plane)
        self.center_mm += plane[2] * self.normal


def _normal(plane: Floats) -> Floats:
    """The direction to the left, tilted backward and upward by the plane's first two values, in degrees."""
    normal = np.insert(np.tan(np.radians(plane[:2])), X, 1)
    return normal / np.linalg.norm(normal)


class _Mirror:
    """Compares some points of the cranium with their mirror images."""

    def __init__(self, head: Head) -> None:
        indices = np.argwhere(head.mask & (head.coarse_mm[Z] > head.bounds_mm[Z, 1] - FITTED_DEPTH_MM))
        indices = indices[:: max(1, len(indices) // FITTED_POINTS) | 1]
        self.grids_mm = head.coarse_mm
        self.points_mm = np.stack([grid[index] for grid, index in zip(head.coarse_mm, indices.T, strict=True)], axis=1)
        # Bright lesions and fat are capped, and the outline of the head counts beside its contents.
        self.image = ndimage.gaussian_filter(np.minimum(head.coarse, 0.6) + 0.3 * head.mask, 0.7)
        self.values = self.image[tuple(indices.T)]

    def asymmetry(self, center_mm: Floats, normal: Floats, every: int = 1) -> float:
        points_mm = self.points_mm[::every]
        mirrored_mm = points_mm - 2 * ((points_mm - center_mm) @ normal)[:, None] * normal
        at = [np.interp(mm, grid, np.arange(len(grid))) for mm, grid in zip(mirrored_mm.T, self.grids_mm, strict=True)]
        return float(np.abs(ndimage.map_coordinates(self.image, at, order=1) - self.values[::every]).mean())
