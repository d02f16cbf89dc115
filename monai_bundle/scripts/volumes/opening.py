"""Opening DICOM files within bounds."""

import io
import re
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import pydicom
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import data_element_generator, read_dataset
from pydicom.tag import Tag

from .elements import text
from .limits import MAX_INFLATED_BYTES
from .volume import UnusableImageError

PREAMBLE_BYTES = 132
FRONT_BYTES = 4 << 20
LAST_FRONT_TAG = 0x00200013
RECOVERED_KEYWORDS = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID")


def is_dicom(path: Path) -> bool:
    """Whether a file starts as a DICOM file does, or as a bare data set in group 0008."""
    with path.open("rb") as file:
        start = file.read(PREAMBLE_BYTES)
    return start[128:] == b"DICM" or (len(start) == PREAMBLE_BYTES and start[:2] == b"\x08\x00" and start[3] == 0)


def read_front(path: Path) -> Dataset:
    """The patient, study and series elements, read in bounded memory from a file that may be broken further on."""
    with path.open("rb") as file:
        meta = _read_meta(file)
        data = file.read(FRONT_BYTES)
    syntax = meta.TransferSyntaxUID
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        data = _inflate(io.BytesIO(data), FRONT_BYTES).getvalue()
    implicit, little = not data[4:6].isalpha(), syntax != uid.ExplicitVRBigEndian
    front = Dataset()
    try:
        for element in data_element_generator(io.BytesIO(data), implicit, little, lambda tag, *_: tag > LAST_FRONT_TAG):
            if not element.tag.is_private:
                front[element.tag] = element
    except Exception:  # a broken sequence; what came before it stands
        pass
    if "StudyInstanceUID" not in front:
        _recover_identifiers(front, data, implicit, little)
    front.file_meta = meta
    return front


def _recover_identifiers(front: Dataset, data: bytes, implicit: bool, little: bool) -> None:
    """Find the identifiers by their tags, so that a broken file still joins its study and is counted as lost."""
    order, start = "<" if little else ">", 0
    for keyword in RECOVERED_KEYWORDS:
        tag = Tag(keyword)
        header = re.escape(struct.pack(f"{order}HH", tag.group, tag.element))
        length = (
            rb"([\0-\x40])\0\0\0" if implicit else rb"[A-Z]{2}([\0-\x40])\0" if little else rb"[A-Z]{2}\0([\0-\x40])"
        )
        if found := re.compile(header + length).search(data, start):
            start = found.end()
            value = data[start : start + ord(found[1])]
            front[tag] = RawDataElement(tag, None, len(value), value, 0, True, little)


def open_dataset(path: Path) -> Dataset:
    """The whole data set. Long values, the pixels among them, are read when they are first used."""
    with path.open("rb") as file:
        meta = _read_meta(file)
        if meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian:
            inflated = _inflate(file, MAX_INFLATED_BYTES + 1)
            if inflated.getbuffer().nbytes > MAX_INFLATED_BYTES:
                raise UnusableImageError(f"a file inflates to over {MAX_INFLATED_BYTES >> 20} MB")
            dataset = read_dataset(inflated, is_implicit_VR=False, is_little_endian=True)
        else:
            dataset = pydicom.dcmread(str(path), force=True, defer_size="64 KB")
    dataset.file_meta = meta
    return dataset


def _read_meta(file: BinaryIO) -> FileMetaDataset:
    """Read the file meta information, and leave the file at the data set. A bare data set is little endian."""
    if file.read(PREAMBLE_BYTES)[128:] != b"DICM":
        file.seek(0)
    start = file.tell()
    block = io.BytesIO(file.read(4096))
    meta = FileMetaDataset()
    try:
        for element in data_element_generator(block, False, True, lambda tag, *_: tag.group != 2):
            meta[element.tag] = element
    except Exception:  # as in read_front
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
