"""Splitting the frames of a series into stacks: one plane, one grid, one frame at each position."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from .instances import Frame
from .volume import Floats, UnusableImageError

SAME_POSITION_MM = 0.02
SAME_COSINE = 0.005
MAX_PLANES = 200


def split_stacks(frames: Iterable[Frame]) -> list[list[Frame]]:
    """Each stack is in order along its normal. Neither depends on the order in which the frames come."""
    planes: list[list[Frame]] = []
    for frame in sorted(frames, key=_acquisition_order):
        plane = next((plane for plane in planes if same_grid(plane[0], frame)), None)
        if plane is not None:
            plane.append(frame)
        elif len(planes) < MAX_PLANES:
            planes.append([frame])
        else:
            raise UnusableImageError(f"it has over {MAX_PLANES} different planes")
    return [stack for plane in planes for stack in _split_repeats(plane)]


def _acquisition_order(frame: Frame) -> tuple[object, ...]:
    image = frame.image
    return frame.repeat_keys, image.instance_number or 0, image.frame or 0, image.sop_instance_uid, frame.position_mm


def same_grid(a: Frame, b: Frame) -> bool:
    """Whether two frames have the same size, orientation and pixel spacing."""
    assert a.orientation and a.spacing_mm and b.orientation and b.spacing_mm
    pairs = zip((*a.orientation, *a.spacing_mm), (*b.orientation, *b.spacing_mm), strict=True)
    return a.shape == b.shape and all(abs(one - other) < SAME_COSINE for one, other in pairs)


def depths_mm(frames: Sequence[Frame]) -> Floats:
    """Where the frames of one plane lie along its normal."""
    row_direction, column_direction = np.reshape(np.array(frames[0].orientation), (2, 3))
    return np.array([frame.position_mm for frame in frames]) @ np.cross(row_direction, column_direction)


def _by_position(frames: Sequence[Frame]) -> list[list[Frame]]:
    along_normal_mm = depths_mm(frames)
    order = np.argsort(along_normal_mm)
    breaks = np.flatnonzero(np.diff(along_normal_mm[order]) > SAME_POSITION_MM) + 1
    return [[frames[index] for index in sorted(run)] for run in np.split(order, breaks)]


def _split_repeats(frames: list[Frame]) -> list[list[Frame]]:
    positions = _by_position(frames)
    repeats = max(map(len, positions))
    for key in range(3):
        parts = defaultdict(list)
        for frame in frames:
            parts[frame.repeat_keys[key]].append(frame)
        # A key with more values than there are repeats counts something else, such as slices.
        if 1 < len(parts) <= repeats:
            return [stack for part in parts.values() for stack in _split_repeats(part)]
    return [[run[repeat] for run in positions if len(run) > repeat] for repeat in range(repeats)]
