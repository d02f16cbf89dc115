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
GRAY_TOLERANCE = 12
"""How far the channels of a gray pixel may differ after lossy compression."""
ANNOTATED_FRACTION, COLORED_FRACTION = 0.03, 0.3
"""Of the pixels that are not black: up to the first may be colored marks, and from the second it is a color map."""
MIN_LIT_FRACTION = 0.1
"""A slice that shows less than this is not judged: above the head there may be nothing but the marks."""


class ColorError(UnusableImageError):
    """The pixels are a color map or a rendering."""


def decode_stack(stack: Sequence[Frame]) -> Volume:
    """Check a stack's geometry against the limits, and only then read its pixels."""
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
    is_sagittal = np.abs(np.cross(*directions)).argmax() == 0
    return Volume(
        pixels=_pixels(stack),
        positions_mm=positions_mm,
        row_direction=directions[0],
        column_direction=directions[1],
        spacing_mm=(first.spacing_mm[0], first.spacing_mm[1]),
        images=tuple(frame.image for frame in stack),
        declared_spacing_mm=first.declared_spacing_mm,
        frame_of_reference_uid=first.frame_of_reference_uid,
        has_orientation=first.is_placed or not is_sagittal,
    )


def _pixels(stack: Sequence[Frame]) -> NDArray[np.float32]:
    pixels = np.empty((len(stack), *stack[0].shape), np.float32)

    def fill(job: tuple[int, Decode]) -> None:
        index, decode = job
        frame, target = stack[index], pixels[index]
        stored = decode()
        stored = (_gray(stored) if stored.ndim == 3 else stored).reshape(frame.shape)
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


def _gray(rgb: NDArray[np.number]) -> NDArray[np.number]:
    """The level of an image that is gray but stored as RGB. Colored marks on it become dark."""
    brightest, darkest = rgb.max(2), rgb.min(2)
    lit = int(np.count_nonzero(brightest > GRAY_TOLERANCE))
    colored = int(np.count_nonzero(brightest - darkest > GRAY_TOLERANCE))
    if colored > COLORED_FRACTION * lit and lit > brightest.size * MIN_LIT_FRACTION:
        raise ColorError("color image, not structural")
    if colored > ANNOTATED_FRACTION * lit and lit > brightest.size * MIN_LIT_FRACTION:
        raise UnusableImageError("much of its gray images is covered in color")
    return darkest


def _jobs(stack: Sequence[Frame]) -> Iterator[tuple[int, Decode]]:
    by_file: dict[Stored, list[int]] = defaultdict(list)
    for index, frame in enumerate(stack):
        by_file[frame.stored].append(index)
    for stored, indices in by_file.items():
        yield from zip(
            indices, stored.decoders([(stack[index].image.frame or 1) - 1 for index in indices]), strict=True
        )
