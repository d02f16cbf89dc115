"""From a lesion's voxels to a finding."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..digests import derived_uid
from ..results import Finding, Kind, Mask, MaskSlice, Side, Triple
from ..volumes.volume import Floats, Volume
from .picture import draw_slice

DIRECTIONS = np.random.default_rng(0).normal(size=(200, 3))
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)
"""The longest diameter is sought along these."""


@dataclass(frozen=True)
class Lesion:
    """A block of a volume that holds a lesion."""

    voxels: NDArray[np.bool_]
    corner: tuple[int, int, int]
    """The slice, row and column at which the block starts."""
    key_slice: int
    """The slice of the block that shows it best."""


def build_finding(
    volume: Volume,
    lesion: Lesion,
    kind: Kind,
    score: float,
    tumor_type: str | None,
    side: Side | None,
    place_in_head_mm: Triple | None,
) -> Finding:
    """Measure a lesion, and draw a suspected one."""
    first, top, left = lesion.corner
    shown, key = np.flatnonzero(lesion.voxels.any((1, 2))), lesion.key_slice
    section = np.zeros(volume.pixels.shape[1:], bool)
    section[top : top + lesion.voxels.shape[1], left : left + lesion.voxels.shape[2]] = lesion.voxels[key]
    rows, columns = np.flatnonzero(section.any(1)), np.flatnonzero(section.any(0))
    rim_mm = _rim_mm(volume, lesion)
    center_mm = tuple(_centroid_mm(volume, lesion).round(1).tolist())
    image = volume.images[first + key]
    mask = Mask(
        slices=tuple(
            MaskSlice(image=volume.images[index], position_mm=volume.positions_mm[index].tolist())
            for index in (first + shown).tolist()
        ),
        shape=volume.pixels.shape[1:],
        spacing_mm=volume.spacing_mm,
        slice_spacing_mm=volume.axes[volume.normal_axis].spacing_mm,
        orientation=(*volume.row_direction, *volume.column_direction),
        corner=(top, left),
        size=lesion.voxels.shape[1:],
        bits=Mask.pack(lesion.voxels[shown]),
    )
    return Finding(
        tracking_uid=derived_uid(image and image.sop_instance_uid, center_mm, mask.bits),
        kind=kind,
        score=score,
        tumor_type=tumor_type,
        side=side,
        size_mm=round(float(np.ptp(rim_mm @ DIRECTIONS.T, axis=0).max()), 1),
        frame_of_reference_uid=volume.frame_of_reference_uid,
        center_mm=center_mm,
        place_in_head_mm=place_in_head_mm,
        image=image,
        slice_index=first + key,
        box=(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1),
        mask=mask,
        picture=draw_slice(volume, first + key, section, with_marks=bool(side)) if kind == "suspected" else None,
    )


def _centroid_mm(volume: Volume, lesion: Lesion) -> Floats:
    first, top, left = lesion.corner
    areas, section = lesion.voxels.sum((1, 2)), lesion.voxels.sum(0)
    row, column = (np.average(np.arange(len(counts)), weights=counts) for counts in (section.sum(1), section.sum(0)))
    position_mm = np.average(volume.positions_mm[first : first + len(areas)], axis=0, weights=areas)
    return position_mm + np.array([top + row, left + column]) @ volume.pixel_steps_mm


def _rim_mm(volume: Volume, lesion: Lesion) -> Floats:
    """Both ends of the lesion in each row, in the patient's coordinates. Its longest diameter joins two of them."""
    first, top, left = lesion.corner
    slices, rows = np.nonzero(lesion.voxels.any(2))
    lines = lesion.voxels[slices, rows]
    starts, ends = lines.argmax(1) - 0.5, lines.shape[1] - lines[:, ::-1].argmax(1) - 0.5
    in_plane = np.concatenate([np.stack([top + rows, left + columns], axis=1) for columns in (starts, ends)])
    return volume.positions_mm[first + np.tile(slices, 2)] + in_plane @ volume.pixel_steps_mm
