"""Reading DICOM elements as scanners and anonymizers really write them: a broken one counts as absent."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag, Tag

PLAIN_TEXT_VRS = frozenset("AE AS CS DA DS IS LO SH TM UI".split())
ESCAPE = 0x1B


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
        return value.decode("latin-1").strip("\0 ").split("\\")
    if isinstance(value, str):
        return [value] if value else []
    return [] if value is None else list(value) if isinstance(value, Sequence) else [value]


def text(dataset: Dataset, keyword: str) -> str:
    return "\\".join(str(value) for value in values(dataset, keyword)).strip("\0 ")


def numbers(dataset: Dataset, keyword: str, count: int) -> tuple[float, ...] | None:
    """Exactly ``count`` finite numbers. A decimal comma, which some locales leak into files, is understood."""
    try:
        found = tuple(float(str(value).replace(",", ".")) for value in values(dataset, keyword))
    except ValueError:
        return None
    return found if len(found) == count and all(map(math.isfinite, found)) else None


def number(dataset: Dataset, keyword: str) -> float | None:
    found = numbers(dataset, keyword, 1)
    return found[0] if found else None


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return [item for item in values(dataset, keyword) if isinstance(item, Dataset)]
