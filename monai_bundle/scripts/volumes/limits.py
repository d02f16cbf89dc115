"""Limits on what is decoded, set above what scanners send. They are checked before any pixel is read."""

from collections.abc import Sequence
from math import prod

from .volume import UnusableImageError

MAX_FRAMES = 20_000
MAX_INFLATED_BYTES = 512 << 20
MAX_SIDE_PIXELS = 4096
MAX_VOXELS = 200_000_000
MAX_HEADER_ITEMS = 300_000
"""Sequence items before the pixels. An Enhanced MR image has about 15 for each frame."""
MAX_ITEMS_BEFORE_SERIES = 10_000
"""The same among the patient, study and series elements, which a receiver reads."""
PIXEL_SPACING_RANGE_MM = (0.05, 20.0)
MAX_EXTENT_MM = 2500.0


def check_geometry(shape: Sequence[int], spacing_mm: Sequence[float]) -> None:
    """Refuse a stack of ``shape`` (slices, rows, columns) and pixel spacing that no scanner makes."""
    if min(shape) < 1 or shape[0] > MAX_FRAMES or max(shape[1:]) > MAX_SIDE_PIXELS or prod(shape) > MAX_VOXELS:
        raise UnusableImageError(
            f"its size ({' x '.join(map(str, shape))}) is outside the limits of {MAX_FRAMES:,} slices, "
            f"{MAX_SIDE_PIXELS:,} pixels a side and {MAX_VOXELS:,} voxels"
        )
    low, high = PIXEL_SPACING_RANGE_MM
    if not all(low <= step <= high for step in spacing_mm):
        raise UnusableImageError(f"its pixel spacing is outside {low} to {high:g} mm")
    if max(length * step for length, step in zip(shape[1:], spacing_mm, strict=True)) > MAX_EXTENT_MM:
        raise UnusableImageError(f"its field of view is over {MAX_EXTENT_MM:g} mm")
