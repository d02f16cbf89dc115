"""A stack of parallel slices, each with its own position."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from ..results import LOST, SourceImage, Triple

Floats = NDArray[np.floating]


class UnusableImageError(ValueError):
    """An image cannot be made into a volume. The message says why, and holds no patient data."""


@dataclass(frozen=True)
class Skipped:
    """Images that are not analyzed, and what that means for the study."""

    reason: str
    precludes_negative: bool = False
    """They may have been a structural head series, so the study cannot be called free of tumor."""
    out_of_scope: bool = False
    """They are surely no MR of a head."""
    is_image: bool = True


def lost(problem: object) -> Skipped:
    """Images that could not be read, and so may have shown anything."""
    return Skipped(f"{LOST}{problem}", precludes_negative=True)


@dataclass(frozen=True)
class Axis:
    """An array axis of a volume, as it lies in the patient."""

    index: int
    """0 for slices, 1 for rows, 2 for columns."""
    direction: Floats
    """A unit vector along the axis, turned toward the patient's left, back or top."""
    coordinates_mm: Floats
    """Where each voxel lies along ``direction``. They may rise or fall, and be uneven."""
    spacing_mm: float


@dataclass(frozen=True)
class Volume:
    """Slices in order along their normal. Positions and directions are in DICOM's patient system (LPS)."""

    pixels: NDArray[np.float32]
    """Indexed by slice, row and column. Higher is brighter."""
    positions_mm: Floats
    """The center of each slice's first pixel."""
    row_direction: Floats
    """The direction along a row, in which the column index rises."""
    column_direction: Floats
    spacing_mm: tuple[float, float]
    """Between rows, then between columns."""
    images: tuple[SourceImage | None, ...]
    """The DICOM image of each slice."""
    declared_spacing_mm: float | None = None
    """The distance between slices that the headers promise, which shows when every other slice is missing."""
    frame_of_reference_uid: str = ""
    has_orientation: bool = True
    """False if the file does not say which way is left, so that the directions are a guess."""

    @property
    def axes(self) -> tuple[Axis, Axis, Axis]:
        """The array axes that lie closest to the patient's x, y and z."""
        directions = np.array(
            [np.cross(self.row_direction, self.column_direction), self.column_direction, self.row_direction]
        )
        depths_mm = self.positions_mm @ directions[0]
        slice_spacing_mm = float(np.median(np.abs(np.diff(depths_mm)))) if len(depths_mm) > 1 else 1.0
        spacings_mm = (slice_spacing_mm, *self.spacing_mm)
        middle = self.positions_mm[len(self.positions_mm) // 2]
        coordinates = [depths_mm] + [
            middle @ directions[i] + np.arange(self.pixels.shape[i]) * spacings_mm[i] for i in (1, 2)
        ]
        order = max(permutations(range(3)), key=lambda order: np.abs(directions[list(order)].diagonal()).sum())
        signs = np.sign(directions[list(order)].diagonal())
        x, y, z = (
            Axis(i, sign * directions[i], sign * coordinates[i], spacings_mm[i])
            for i, sign in zip(order, signs, strict=True)
        )
        return x, y, z

    @property
    def center_mm(self) -> Triple:
        half_plane = (np.array(self.pixels.shape[1:]) - 1) / 2
        x, y, z = (self.positions_mm.mean(0) + half_plane @ self.pixel_steps_mm).tolist()
        return x, y, z

    def select(self, indices: NDArray[np.integer]) -> "Volume":
        """The volume of some of the slices."""
        images = tuple(self.images[index] for index in indices)
        return replace(self, pixels=self.pixels[indices], positions_mm=self.positions_mm[indices], images=images)

    @property
    def pixel_steps_mm(self) -> Floats:
        """The vectors from a pixel to the one in the next row, and to the one in the next column."""
        return np.array([self.column_direction * self.spacing_mm[0], self.row_direction * self.spacing_mm[1]])

    @property
    def normal_axis(self) -> int:
        """The patient axis (0 for x, 1 for y, 2 for z) along which the slices are stacked."""
        return [axis.index for axis in self.axes].index(0)


def regular_volume(
    pixels: NDArray[np.number],
    spacing_mm: tuple[float, float, float],
    directions: Floats | None = None,
    origin_mm: Floats | None = None,
) -> Volume:
    """An evenly spaced volume. Spacings and directions (one a row; axial by default) follow the array's axes."""
    if directions is None:
        directions = np.eye(3)[::-1]
    positions_mm = np.arange(len(pixels))[:, None] * spacing_mm[0] * directions[0]
    return Volume(
        pixels=np.ascontiguousarray(pixels, dtype=np.float32),
        positions_mm=positions_mm if origin_mm is None else positions_mm + origin_mm,
        row_direction=directions[2],
        column_direction=directions[1],
        spacing_mm=spacing_mm[1:],
        images=(None,) * len(pixels),
    )
