"""Reading DICOM elements as scanners and anonymizers really write them: a broken one counts as absent."""

import math
from collections.abc import Sequence
from typing import Any

from pydicom import Dataset


def values(dataset: Dataset, keyword: str) -> list[Any]:
    try:
        value = dataset.get(keyword)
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
