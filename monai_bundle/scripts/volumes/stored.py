"""A file's stored pixels: noted while its header is read, so that decoding need not read that again."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import get_decoder

from .elements import number, text
from .jpeg_plugin import PLUGIN
from .limits import MAX_SIDE_PIXELS
from .opening import PixelPlace, read_pixel_data
from .volume import UnusableImageError

DECODERS = {
    uid.ExplicitVRLittleEndian: "",
    uid.ImplicitVRLittleEndian: "",
    uid.ExplicitVRBigEndian: "",
    uid.DeflatedExplicitVRLittleEndian: "",
    uid.JPEGLosslessSV1: "gdcm",
    uid.JPEGLossless: "gdcm",
    uid.JPEGLSLossless: PLUGIN,
    uid.JPEG2000Lossless: PLUGIN,
    uid.HTJ2KLossless: PLUGIN,
    uid.HTJ2KLosslessRPCL: PLUGIN,
    uid.RLELossless: "pylibjpeg",
    uid.JPEGLSNearLossless: PLUGIN,
    uid.JPEG2000: PLUGIN,
    uid.HTJ2K: PLUGIN,
    uid.JPEGExtended12Bit: PLUGIN,
    uid.JPEGBaseline8Bit: "pillow",
}
"""The tested pydicom plugin for each transfer syntax. Lossy ones come last: a receiver prefers them in this order."""
OPTIONS = {
    "rows": "Rows",
    "columns": "Columns",
    "samples_per_pixel": "SamplesPerPixel",
    "bits_allocated": "BitsAllocated",
    "bits_stored": "BitsStored",
    "pixel_representation": "PixelRepresentation",
    "planar_configuration": "PlanarConfiguration",
}
CLAIMED_SIZE = re.compile(rb"\xff\x4f\xff\x51.{4}(.{4})(.{4})|\xff[\xc0-\xc3\xf7]\0.{2}(..)(..)", re.DOTALL)
"""The two sides in JPEG 2000's SIZ marker, or in the frame header of JPEG and JPEG-LS."""

Decode = Callable[[], NDArray[np.number]]


@dataclass(frozen=True, eq=False)
class Stored:
    path: Path
    place: PixelPlace
    options: dict[str, Any]
    """The Image Pixel module, as pydicom's decoders take it."""
    padding: tuple[float, float] | None

    @property
    def is_inverted(self) -> bool:
        return self.options["photometric_interpretation"] == "MONOCHROME1"

    def decoders(self, indices: Sequence[int]) -> Iterator[Decode]:
        """Read the file, and give a function for each of these frames that any thread may call."""
        syntax = self.place.syntax
        if syntax not in DECODERS:
            raise UnusableImageError("its transfer syntax is not supported")
        element = read_pixel_data(self.path, self.place)
        data, options = element.value or b"", {**self.options, "pixel_keyword": "PixelData", "pixel_vr": element.VR}
        if not syntax.is_compressed:
            return (partial(_decode, syntax, data, index, options) for index in indices)
        frames = list(generate_frames(data, number_of_frames=options["number_of_frames"]))
        options["number_of_frames"] = 1
        return (partial(_decode, syntax, _checked(syntax, frames[index]), 0, options) for index in indices)


def describe_stored(path: Path, header: Dataset, place: PixelPlace, frames: int) -> Stored:
    """Note all that decoding needs from a header."""
    stated = {name: int(value) for name, keyword in OPTIONS.items() if (value := number(header, keyword)) is not None}
    options = {"photometric_interpretation": text(header, "PhotometricInterpretation"), "number_of_frames": frames}
    return Stored(path, place, {**stated, **options}, _padding_range(header))


def _decode(syntax: uid.UID, data: bytes, index: int, options: dict[str, Any]) -> NDArray[np.number]:
    return get_decoder(syntax).as_array(
        data, index=index, raw=options.get("samples_per_pixel") != 3, decoding_plugin=DECODERS[syntax], **options
    )[0]


def _checked(syntax: uid.UID, frame: bytes) -> bytes:
    """A JPEG decoder allocates what the codestream claims, whatever Rows and Columns say."""
    claim = CLAIMED_SIZE.search(frame, 0, 1024) if syntax != uid.RLELossless else None
    if claim and max(int.from_bytes(side) for side in claim.groups(b"")) > MAX_SIDE_PIXELS:
        raise UnusableImageError(f"a compressed image claims over {MAX_SIDE_PIXELS:,} pixels a side")
    return encapsulate([frame])


def _padding_range(header: Dataset) -> tuple[float, float] | None:
    """The stored values that mean "no image here" (PS3.3 C.7.5.1.1.2), whichever of US and SS they were written as."""
    limits = [number(header, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    shift = 32768 if number(header, "PixelRepresentation") == 1 else 0
    stored = [(limit + shift) % 65536 - shift for limit in limits if limit is not None]
    return (min(stored), max(stored)) if stored else None
