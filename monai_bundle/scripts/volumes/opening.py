"""Opening DICOM files within bounds."""

import io
import os
import re
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from pydicom import Dataset, config, uid
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import data_element_generator, read_dataset
from pydicom.tag import BaseTag, Tag

from .elements import ITEM_TAG, text
from .limits import MAX_HEADER_ITEMS, MAX_INFLATED_BYTES, MAX_ITEMS_BEFORE_SERIES
from .volume import UnusableImageError

PREAMBLE_BYTES = 132
HEADER_BYTES = 4 << 20
LAST_HEADER_TAG = 0x00200052
RECOVERED_KEYWORDS = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "SeriesInstanceUID",
)
SMALL_FILE_BYTES = 600_000
ITEM_TAGS = (ITEM_TAG, b"\xff\xfe\xe0\x00")
READS_PER_ITEM = 10
PIXEL_DATA_TAG = 0x7FE00010
PRIVATE_BIT = 0x00010000

Elements = dict[BaseTag, RawDataElement | DataElement]
Stop = Callable[[int, str | None, int], bool]


@dataclass(frozen=True)
class PixelPlace:
    syntax: uid.UID
    implicit: bool
    """As the file is really written, whatever its syntax says."""
    offset: int


def is_dicom(path: Path) -> bool:
    """Whether a file starts as a DICOM file does, or as a bare data set in group 0008."""
    with path.open("rb") as file:
        start = file.read(PREAMBLE_BYTES)
    return start[128:] == b"DICM" or (len(start) == PREAMBLE_BYTES and start[:2] == b"\x08\x00" and start[3] == 0)


class _Bounded:
    """A file that ends pydicom's reading after so many sequence items, each of which costs it time and memory."""

    def __init__(self, file: BinaryIO, items: int) -> None:
        self.tell, self.seek, self._read = file.tell, file.seek, file.read
        self._reads_left = READS_PER_ITEM * items

    @property
    def is_spent(self) -> bool:
        return self._reads_left < 0

    def read(self, size: int = -1) -> bytes:
        data = self._read(size)
        self._reads_left -= READS_PER_ITEM if data.startswith(ITEM_TAGS) else 1
        if self.is_spent:
            raise UnusableImageError("a file's header has too many elements")
        return data


def read_header(path: Path) -> Dataset:
    """The patient, study and series elements, read in bounded memory from a file that may be broken further on."""
    with path.open("rb") as file:
        return _read_header(file, os.fstat(file.fileno()).st_size)


def parse_header(start: bytes) -> Dataset:
    """The same from the first bytes of a file."""
    return _read_header(io.BytesIO(start), len(start))


def _read_header(file: BinaryIO, size: int) -> Dataset:
    meta = _read_meta(file)
    data = file.read(min(HEADER_BYTES, size))
    syntax = _syntax(meta)
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        data = _inflate(io.BytesIO(data), HEADER_BYTES).getvalue()
    implicit, little = not data[4:6].isalpha(), syntax != uid.ExplicitVRBigEndian
    source = cast(BinaryIO, _Bounded(io.BytesIO(data), MAX_ITEMS_BEFORE_SERIES))
    header = Dataset(_sound_elements(source, implicit, little, _is_past_header)[0])
    if "StudyInstanceUID" not in header:
        _recover_identifiers(header, data, implicit, little)
    header.file_meta = meta
    return header


def _recover_identifiers(header: Dataset, data: bytes, implicit: bool, little: bool) -> None:
    """Find the identifiers by their tags, so that a broken file still joins its study and is counted as lost."""
    order, start = "<" if little else ">", 0
    for keyword in RECOVERED_KEYWORDS:
        tag = Tag(keyword)
        tag_bytes = re.escape(struct.pack(f"{order}HH", tag.group, tag.element))
        length = (
            rb"([\0-\x40])\0\0\0" if implicit else rb"[A-Z]{2}([\0-\x40])\0" if little else rb"[A-Z]{2}\0([\0-\x40])"
        )
        if found := re.compile(tag_bytes + length).search(data, start):
            start = found.end()
            value = data[start : start + ord(found[1])]
            header[tag] = RawDataElement(tag, None, len(value), value, 0, True, little)


def read_full_header(path: Path) -> tuple[Dataset, PixelPlace | None]:
    """Everything before the pixels, and where those lie if there are any."""
    with path.open("rb") as file:
        meta = _read_meta(file)
        syntax = _syntax(meta)
        source = _data_set(file, syntax)
        little = syntax != uid.ExplicitVRBigEndian
        bounded = _Bounded(source, MAX_HEADER_ITEMS)
        # Counting costs time, and a small file cannot hold too many.
        is_small = source is file and os.fstat(file.fileno()).st_size < SMALL_FILE_BYTES
        reader = source if is_small else cast(BinaryIO, bounded)
        try:
            dataset = read_dataset(reader, syntax == uid.ImplicitVRLittleEndian, little, stop_when=_is_pixel_data)
        finally:
            if bounded.is_spent:  # pydicom hides the error, or puts its own in its place
                bounded.read(0)
        dataset.file_meta = meta
        place = PixelPlace(syntax, bool(dataset.original_encoding[0]), source.tell())
        pixel_tag = struct.pack("<HH" if little else ">HH", *divmod(PIXEL_DATA_TAG, 1 << 16))
        return dataset, place if source.read(4) == pixel_tag else None  # a broken file can end the header early


def read_pixel_data(path: Path, place: PixelPlace) -> RawDataElement | DataElement:
    """The Pixel Data element, undecoded."""
    with path.open("rb") as file:
        if place.syntax == uid.DeflatedExplicitVRLittleEndian:
            _read_meta(file)
        source = _data_set(file, place.syntax)
        source.seek(place.offset)
        return next(data_element_generator(source, place.implicit, place.syntax != uid.ExplicitVRBigEndian))


def _is_pixel_data(tag: int, _vr: str | None, _length: int) -> bool:
    return tag.real == PIXEL_DATA_TAG  # a plain int compares far faster than pydicom's tag


def _is_past_header(tag: int, _vr: str | None, _length: int) -> bool:
    return tag.real > LAST_HEADER_TAG


def _syntax(meta: FileMetaDataset) -> uid.UID:
    return uid.UID(text(meta, "TransferSyntaxUID"), config.IGNORE)


def _data_set(file: BinaryIO, syntax: uid.UID) -> BinaryIO:
    if syntax != uid.DeflatedExplicitVRLittleEndian:
        return file
    inflated = _inflate(file, MAX_INFLATED_BYTES + 1)
    if inflated.getbuffer().nbytes > MAX_INFLATED_BYTES:
        raise UnusableImageError(f"a file inflates to over {MAX_INFLATED_BYTES >> 20} MB")
    return inflated


def _sound_elements(source: BinaryIO, implicit: bool, little: bool, stop: Stop) -> tuple[Elements, bool]:
    """The public elements up to ``stop`` or to a broken sequence, and whether there was none such."""
    elements: Elements = {}
    try:
        for element in data_element_generator(source, implicit, little, stop):
            if not element.tag & PRIVATE_BIT:
                elements[element.tag] = element
    except Exception:  # pydicom has no one type for a broken file
        return elements, False
    return elements, True


def _read_meta(file: BinaryIO) -> FileMetaDataset:
    """Read the file meta information, and leave the file at the data set. A bare data set is little endian."""
    if file.read(PREAMBLE_BYTES)[128:] != b"DICM":
        file.seek(0)
    start = file.tell()
    block = io.BytesIO(file.read(4096))
    elements, sound = _sound_elements(block, False, True, lambda tag, *_: tag >> 16 != 2)
    meta = FileMetaDataset(elements)
    if not sound:
        block.seek(0)
    if not text(meta, "TransferSyntaxUID"):
        explicit = block.getvalue()[block.tell() + 4 : block.tell() + 6].isalpha()
        meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if explicit else uid.ImplicitVRLittleEndian
    file.seek(start + block.tell())
    return meta


def _inflate(source: BinaryIO, limit_bytes: int) -> io.BytesIO:
    """Up to ``limit_bytes`` of a deflated stream, or as much as is sound."""
    inflater, inflated = zlib.decompressobj(-zlib.MAX_WBITS), io.BytesIO()
    try:
        while inflated.tell() < limit_bytes and not inflater.eof and (chunk := source.read(16_384)):
            inflated.write(inflater.decompress(chunk, limit_bytes - inflated.tell()))
    except zlib.error:
        pass
    inflated.seek(0)
    return inflated
