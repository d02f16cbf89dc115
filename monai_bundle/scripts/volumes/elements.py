"""Reading DICOM elements as scanners and anonymizers really write them: a broken one counts as absent."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import TEXT_VR_DELIMS

from .limits import MAX_HEADER_ITEMS

PLAIN_TEXT_VRS = frozenset("AE AS CS DA DS IS LO SH TM UI".split())
ESCAPE = 0x1B
ITEM_TAG = b"\xfe\xff\x00\xe0"


@cache
def _look_up(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


def values(dataset: Dataset, keyword: str) -> list[Any]:
    """Numbers that the file holds as text may come as text."""
    tag, vr = _look_up(keyword)
    element = dataset.get_item(tag, keep_deferred=True)
    if element is None:
        return []
    # Converting and validating an element costs pydicom ten times as much as finding it, so plain ones skip that.
    if isinstance(element, RawDataElement) and element.VR in (vr, None) and isinstance(raw := element.value, bytes):
        if vr in PLAIN_TEXT_VRS and raw.isascii() and ESCAPE not in raw:
            return [part.rstrip("\0 ") for part in raw.decode().split("\\")] if raw.strip(b"\0 ") else []
        if vr == "US" and len(raw) == 2:
            return [int.from_bytes(raw, "little" if element.is_little_endian else "big")]
    try:
        value = dataset[tag].value
    except Exception:  # pydicom converts on first access, and a wrong VR can raise nearly anything
        return []
    if isinstance(value, bytes):
        return (
            decode_bytes(value, convert_encodings(dataset.original_character_set), TEXT_VR_DELIMS)
            .strip("\0 ")
            .split("\\")
        )
    if isinstance(value, str):
        return [value] if value else []
    return [] if value is None else list(value) if isinstance(value, Sequence) else [value]


def text(dataset: Dataset, keyword: str) -> str:
    """All values as one text, which is empty if the element is absent."""
    return "\\".join(str(value) for value in values(dataset, keyword)).strip("\0 ")


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """Exactly ``count`` finite numbers. A decimal comma, which some locales leak into files, is understood."""
    parts = (part for value in values(dataset, keyword) for part in str(value).split("\\"))  # UT holds them as one
    try:
        found = tuple(float(part.replace(",", ".")) for part in parts)
    except ValueError:
        return None
    return found if len(found) == count and all(map(math.isfinite, found)) else None


def number(dataset: Dataset, keyword: str) -> float | None:
    """None unless the element holds exactly one."""
    found = numbers(dataset, keyword, 1)
    return found[0] if found else None


def integer(dataset: Dataset, keyword: str) -> int | None:
    found = number(dataset, keyword)
    return None if found is None else int(found)


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """The items of a sequence. pydicom builds an object for each, so one with absurdly many counts as broken."""
    element = dataset.get_item(_look_up(keyword)[0], keep_deferred=True)
    if isinstance(element, RawDataElement) and element.value and element.value.count(ITEM_TAG) > MAX_HEADER_ITEMS:
        return []
    return [item for item in values(dataset, keyword) if isinstance(item, Dataset)]
