"""Whether a volume shows the whole brain, from the shape of the head in it and the slices' positions."""

import numpy as np
from numpy.typing import NDArray

from ..transforms.framing import CRANIUM_HEIGHT_MM, Head, X, Y, Z
from ..volumes.volume import Floats, Volume

MAX_GAP_MM = 10.0
MAX_MISSING_FRACTION = 0.2
MIN_SPAN_MM = (105.0, 130.0, 135.0)
"""The least width, length and height (from the top of the head) that holds an adult's brain."""
MAX_END_FRACTION = (0.62, 0.62, 0.5)
"""How large the outermost section may be, as a fraction of the largest, for the brain to lie inside."""
VAULT_RADIUS_MM = 85.0
BLANK_FRACTION = 0.15


def section_fractions(head: Head, axis: int) -> Floats:
    """The area of each section through the cranium across ``axis``, as a fraction of the largest.

    Blank slices beyond the first and the last section are left out: they do not make a cut head taper off.
    """
    cranium = head.mask & (head.coarse_mm[Z] >= head.bounds_mm[Z, 1] - CRANIUM_HEIGHT_MM)
    areas = cranium.sum(tuple({X, Y, Z} - {axis}))
    return np.trim_zeros(areas) / areas.max()


def shows_whole_brain(head: Head) -> bool:
    """Whether the head is large enough, tapers off at each end but the neck, and has no blank stretch within."""
    if any(section_fractions(head, axis).min() == 0 for axis in (X, Y, Z)):
        return False
    spans_mm = np.ptp(head.bounds_mm, axis=1) + [max(axis.spacing_mm, 4.0) for axis in head.axes]
    top = section_fractions(head, Z)[-1]
    # The vault is near a sphere, so the size of the last section tells how much of it lies above.
    spans_mm[Z] += VAULT_RADIUS_MM * (1 - np.sqrt(1 - top))
    ends = (section_fractions(head, X)[[0, -1]].max(), section_fractions(head, Y)[[0, -1]].max(), top)
    return bool(np.all(spans_mm >= MIN_SPAN_MM) and np.all(np.less_equal(ends, MAX_END_FRACTION)))


def _blank_slices(volume: Volume) -> NDArray[np.bool_]:
    """Slices without signal that lie between slices with it. They count as missing."""
    spreads = volume.pixels[:, ::4, ::4].std((1, 2))
    before, after = np.maximum.accumulate(spreads), np.maximum.accumulate(spreads[::-1])[::-1]
    within_head = np.minimum(before, after) > 0.3 * spreads.max()
    return within_head & (spreads < BLANK_FRACTION * np.minimum(before, after))


def describe_gaps(volume: Volume) -> tuple[str | None, bool]:
    """What to say of missing slices, if anything, and whether the stack is still dense enough for a negative."""
    steps_mm = np.abs(np.diff(volume.axes[volume.normal_axis].coordinates_mm[~_blank_slices(volume)]))
    if not len(steps_mm):
        return None, False
    usual_mm, largest_mm = float(np.percentile(steps_mm, 20, method="lower")), float(steps_mm.max())
    if volume.declared_spacing_mm and usual_mm >= 1.9 * volume.declared_spacing_mm:
        usual_mm = volume.declared_spacing_mm
    missing = int(np.maximum(np.round(steps_mm / max(usual_mm, 0.01)) - 1, 0).sum())
    dense = largest_mm <= MAX_GAP_MM + 0.01 and missing <= MAX_MISSING_FRACTION * (missing + len(steps_mm) + 1)
    if missing:
        return f"about {missing} slice(s) missing, with a gap of up to {largest_mm:.1f} mm", dense
    if not dense or largest_mm > 1.25 * usual_mm:
        return f"a gap of up to {largest_mm:.1f} mm between slices", dense
    return None, dense
