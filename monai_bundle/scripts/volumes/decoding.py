"""Decoding a stack's pixels into a volume."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import iter_pixels

from .elements import number, text
from .instances import Frame
from .limits import MAX_EXTENT_MM, MAX_SIDE_PIXELS, check_geometry
from .opening import open_dataset
from .volume import UnusableImageError, Volume

DECODERS = {
    uid.ExplicitVRLittleEndian: "",
    uid.ImplicitVRLittleEndian: "",
    uid.ExplicitVRBigEndian: "",
    uid.DeflatedExplicitVRLittleEndian: "",
    uid.JPEGLosslessSV1: "gdcm",
    uid.JPEGLossless: "gdcm",
    uid.JPEGLSLossless: "pyjpegls",
    uid.JPEG2000Lossless: "pylibjpeg",
    uid.RLELossless: "pylibjpeg",
    uid.JPEGLSNearLossless: "pyjpegls",
    uid.JPEG2000: "pylibjpeg",
    uid.JPEGBaseline8Bit: "pillow",
}
"""The tested pydicom plugin for each transfer syntax. Lossy ones come last: a receiver prefers them in this order."""
CLAIMED_SIZE = re.compile(rb"\xff\x4f\xff\x51.{4}(.{4})(.{4})|\xff[\xc0-\xc3\xf7]\0.{2}(..)(..)", re.DOTALL)
"""The two sides in JPEG 2000's SIZ marker, or in the frame header of JPEG and JPEG-LS."""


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
    by_file: dict[Path, list[int]] = defaultdict(list)
    for index in sorted(range(len(stack)), key=lambda index: stack[index].number or 0):
        by_file[stack[index].path].append(index)
    padded = False
    for path, indices in by_file.items():
        dataset = open_dataset(path)
        sign = -1 if text(dataset, "PhotometricInterpretation") == "MONOCHROME1" else 1
        padding = _padding_range(dataset)
        for index, stored in zip(indices, _decode(dataset, [stack[index] for index in indices]), strict=True):
            slope, intercept = stack[index].rescale
            pixels[index] = stored * np.float32(sign * slope) + np.float32(sign * intercept)
            if padding:
                pixels[index][(stored >= padding[0]) & (stored <= padding[1])] = np.nan
                padded = True
    if padded:
        np.nan_to_num(pixels, copy=False, nan=np.fmin.reduce(pixels, axis=None), posinf=np.inf, neginf=-np.inf)
    return pixels


def _decode(dataset: Dataset, frames: Sequence[Frame]) -> Iterator[NDArray[np.number]]:
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax not in DECODERS:
        raise UnusableImageError("its transfer syntax is not supported")
    indices = [(frame.number or 1) - 1 for frame in frames]
    try:
        if syntax.is_compressed:
            _check_codestreams(dataset)
        for stored in iter_pixels(dataset, indices=indices, raw=True, decoding_plugin=DECODERS[syntax]):
            yield stored.reshape(frames[0].shape)
    except (MemoryError, UnusableImageError):
        raise
    except Exception as error:  # each codec has its own types
        raise UnusableImageError("an image's pixels are cut short or cannot be decoded") from error


def _check_codestreams(dataset: Dataset) -> None:
    """A JPEG decoder allocates what the codestream claims, whatever Rows and Columns say."""
    for frame in generate_frames(dataset.PixelData, number_of_frames=int(number(dataset, "NumberOfFrames") or 1)):
        claim = CLAIMED_SIZE.search(frame, 0, 1024) if dataset.file_meta.TransferSyntaxUID != uid.RLELossless else None
        if claim and max(int.from_bytes(side) for side in claim.groups(b"")) > MAX_SIDE_PIXELS:
            raise UnusableImageError(f"a compressed image claims over {MAX_SIDE_PIXELS:,} pixels a side")


def _padding_range(dataset: Dataset) -> tuple[float, float] | None:
    """The stored values that mean "no image here" (PS3.3 C.7.5.1.1.2), whichever of US and SS they were written as."""
    limits = [number(dataset, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    shift = 32768 if number(dataset, "PixelRepresentation") == 1 else 0
    stored = [(limit + shift) % 65536 - shift for limit in limits if limit is not None]
    return (min(stored), max(stored)) if stored else None
