"""The two small groups that are encoded for every image. pynetdicom's way, through a Dataset, takes longer than the
disk does. The tests hold these bytes equal to pynetdicom's."""

import struct
from functools import lru_cache

from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag
from pynetdicom import PYNETDICOM_IMPLEMENTATION_UID, PYNETDICOM_IMPLEMENTATION_VERSION

C_STORE_RSP, NO_DATA_SET = 0x8001, 0x0101
Element = tuple[int, str, str | int | bytes]


def file_header(sop_class_uid: str, sop_instance_uid: str, transfer_syntax: str) -> bytes:
    """The preamble and the File Meta Information (PS3.10 7.1)."""
    meta = _group(
        0x0002,
        (0x0001, "OB", b"\0\1"),
        (0x0002, "UI", sop_class_uid),
        (0x0003, "UI", sop_instance_uid),
        (0x0010, "UI", transfer_syntax),
        (0x0012, "UI", PYNETDICOM_IMPLEMENTATION_UID),
        (0x0013, "SH", PYNETDICOM_IMPLEMENTATION_VERSION),
    )
    return bytes(128) + b"DICM" + meta


def store_response(sop_class_uid: str, sop_instance_uid: str, message_id: int, status: int, comment: str) -> bytes:
    """The command set of a C-STORE-RSP (PS3.7 9.3.1.2)."""
    return _group(
        0x0000,
        (0x0002, "UI", sop_class_uid),
        (0x0100, "US", C_STORE_RSP),
        (0x0120, "US", message_id),
        (0x0800, "US", NO_DATA_SET),
        (0x0900, "US", status),
        (0x0902, "LO", comment),
        (0x1000, "UI", sop_instance_uid),
    )


def _group(group: int, *elements: Element) -> bytes:
    """The elements that are not empty, after their length."""
    body = b"".join(_element(group, *element) for element in elements if element[2] != "")
    return _element(group, 0x0000, "UL", struct.pack("<L", len(body))) + body


@lru_cache(256)
def _element(group: int, number: int, vr: str, value: str | int | bytes) -> bytes:
    if isinstance(value, int):
        value = struct.pack("<H", value)
    elif isinstance(value, str):
        value = value.encode("latin-1", "replace") + (b"\0" if vr == "UI" else b" ") * (len(value) % 2)
    file = DicomBytesIO()
    file.is_little_endian, file.is_implicit_VR = True, group == 0x0000
    write_data_element(file, RawDataElement(BaseTag(group << 16 | number), vr, len(value), value, 0, False, True))
    return file.getvalue()
