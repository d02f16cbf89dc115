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
WIDEST_DEPTH_MM = 55.0
CLEARLY_LESS = 0.8


class Midline:
    """The plane about which the cranium is most symmetric. Points are in the coordinates of the head's axes."""

    def __init__(self, head: Head) -> None:
        (right_mm, left_mm), top_mm = head.bounds_mm[X], head.bounds_mm[Z, 1]
        self.center_mm = np.array([(right_mm + left_mm) / 2, head.bounds_mm[Y].mean(), top_mm - CENTER_DEPTH_MM])
        self.normal: Floats = np.eye(3)[X]
        self.is_upright = True
        """False if the head is more symmetric across another axis than the one said to run from right to left."""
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
        errors = [mirror.asymmetry(self.center_mm, _normal(X, guess), every=3) for guess in guesses]
        start = guesses[int(np.argmin(errors))]

        def asymmetry(plane: Floats) -> float:
            return mirror.asymmetry(self.center_mm + plane[2] * _normal(X, plane), _normal(X, plane))

        simplex = start + np.vstack([np.zeros(3), 4 * np.eye(3)])
        options = {"initial_simplex": simplex, "xatol": 0.5, "fatol": 1.0, "maxfev": 60}
        plane = optimize.minimize(asymmetry, start, method="Nelder-Mead", options=options).x
        self.is_upright = not _is_turned(head, mirror, self.center_mm, min(errors))
        self.normal = _normal(X, plane)
        self.center_mm += plane[2] * self.normal


def _normal(axis: int, plane: Floats) -> Floats:
    """The direction of an axis, tilted toward the two others by the plane's first two values, in degrees."""
    normal = np.insert(np.tan(np.radians(plane[:2])), axis, 1)
    return normal / np.linalg.norm(normal)


def _is_turned(head: Head, mirror: "_Mirror", center_mm: Floats, asymmetry_across_x: float) -> bool:
    """Whether y or z runs from ear to ear. A head is more symmetric that way, and narrower than it is long.

    A thin slab is nearly symmetric across its thickness, so only an axis along which the head tapers off counts.
    """

    def least_asymmetry(axis: int, through_mm: Floats) -> float:
        if section_fractions(head, axis, whole_head=True)[[0, -1]].max() > MAX_END_FRACTION[X]:
            return np.inf
        planes = (np.array([yaw, roll]) for yaw in YAWS_DEGREES for roll in ROLLS_DEGREES)
        return min(mirror.asymmetry(through_mm, _normal(axis, plane), every=3) for plane in planes)

    level = np.abs(head.coarse_mm[Z] - (head.bounds_mm[Z, 1] - WIDEST_DEPTH_MM)).argmin()
    indices = np.nonzero(ndimage.binary_fill_holes(head.mask[:, :, level]))
    width_mm, length_mm = (head.coarse_mm[axis][indices[axis]].std() if len(indices[0]) else 1.0 for axis in (X, Y))
    if least_asymmetry(Y, center_mm) * length_mm < asymmetry_across_x * width_mm:
        return True
    return least_asymmetry(Z, head.bounds_mm.mean(1)) < CLEARLY_LESS * asymmetry_across_x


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
