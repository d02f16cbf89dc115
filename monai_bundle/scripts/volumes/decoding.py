"""Decoding a stack's pixels into a volume."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from .instances import Frame
from .jpeg_plugin import CODECS
from .limits import MAX_EXTENT_MM, check_geometry
from .stored import Decode, Stored
from .volume import UnusableImageError, Volume

THREADS = min(os.cpu_count() or 1, 16)


def decode_stack(stack: Sequence[Frame]) -> Volume:
    first = stack[0]
    assert first.spacing_mm
    check_geometry((len(stack), *first.shape), first.spacing_mm)
    positions_mm = np.array([frame.position_mm for frame in stack])
    directions = np.reshape(np.array(first.orientation), (2, 3))
    if np.abs(directions).max() > 1.1 or not np.allclose(directions @ directions.T, np.eye(2), atol=0.02):
        raise UnusableImageError("its orientation is not two perpendicular unit vectors")
    if np.ptp(positions_mm, axis=0).max() > MAX_EXTENT_MM or np.abs(positions_mm).max() > 1e6:
        raise UnusableImageError(f"its slices lie over {MAX_EXTENT_MM:g} mm apart")
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return Volume(
        pixels=_pixels(stack),
        positions_mm=positions_mm,
        row_direction=directions[0],
        column_direction=directions[1],
        spacing_mm=(first.spacing_mm[0], first.spacing_mm[1]),
        sop_instance_uids=tuple(frame.sop_instance_uid for frame in stack),
        frames=tuple(frame.number for frame in stack),
        declared_spacing_mm=first.declared_spacing_mm,
    )


def _pixels(stack: Sequence[Frame]) -> NDArray[np.float32]:
    pixels = np.empty((len(stack), *stack[0].shape), np.float32)

    def fill(job: tuple[int, Decode]) -> None:
        index, decode = job
        frame, target = stack[index], pixels[index]
        stored = decode().reshape(frame.shape)
        slope, intercept = (-number if frame.stored.is_inverted else number for number in frame.rescale)
        np.multiply(stored, np.float32(slope), out=target, casting="unsafe")
        if intercept:
            target += np.float32(intercept)
        if padding := frame.stored.padding:
            target[(stored >= padding[0]) & (stored <= padding[1])] = np.nan

    try:
        with ThreadPoolExecutor(THREADS) as pool:  # only these codecs gain from threads
            list((pool.map if stack[0].stored.place.syntax in CODECS else map)(fill, _jobs(stack)))
    except Exception as error:  # each codec has its own types
        if isinstance(error, MemoryError | UnusableImageError) or getattr(error, "errno", None):
            raise
        raise UnusableImageError("an image's pixels are cut short or cannot be decoded") from error
    if any(frame.stored.padding for frame in stack):
        np.nan_to_num(pixels, copy=False, nan=np.fmin.reduce(pixels, axis=None), posinf=np.inf, neginf=-np.inf)
    return pixels


def _jobs(stack: Sequence[Frame]) -> Iterator[tuple[int, Decode]]:
    by_file: dict[Stored, list[int]] = defaultdict(list)
    for index, frame in enumerate(stack):
        by_file[frame.stored].append(index)
    for stored, indices in by_file.items():
        yield from zip(indices, stored.decoders([(stack[index].number or 1) - 1 for index in indices]), strict=True)
