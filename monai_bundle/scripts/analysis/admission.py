"""Deciding from the pixels whether a volume is a structural brain series, and which."""

import numpy as np

from ..anatomy.alignment import Alignment
from ..labels import CONTENT_CLASSES, NOT_BRAIN, NOT_STRUCTURAL, STRUCTURAL_SEQUENCES
from ..results import Assessment
from ..transforms.framing import Head, Z
from ..volumes.volume import Floats, UnusableImageError, Volume

MIN_GRAY_LEVELS = 16
SMALL_FIELD_MM = 150.0
THIN_SLAB_MM = 60.0
ECHO_PLANAR_PIXEL_MM = 1.7
COARSE_PIXEL_MM = 2.6
MIN_FIELD_MM, MAX_FIELD_MM = 70.0, 550.0
MAX_HEAD_MM = 320.0
CLEAR_CONTRAST = 0.65
SURELY = 0.85
ALIGNABLE_SLAB_MM = 75.0
SMALLEST_HEAD_MM = 100.0


def refuse_unseen(volume: Volume) -> Assessment | None:
    """What needs no network to be ruled out."""
    field_mm = max(np.multiply(volume.pixels.shape[1:], volume.spacing_mm))
    if min(volume.spacing_mm) >= COARSE_PIXEL_MM and field_mm <= MAX_FIELD_MM:
        return Assessment(reason=f"not structural: its pixels are {min(volume.spacing_mm):.1f} mm wide")
    sample = volume.pixels[:: max(1, len(volume.pixels) // 16), ::3, ::3]
    if 1 < len(np.unique(sample)) < MIN_GRAY_LEVELS:
        return Assessment(reason="a mask or label image, not structural")
    return None


def check_size(volume: Volume, head: Head) -> None:
    """Refuse a brain of a size that none has. Its spacing is wrong, and so every measurement would be."""
    spans_mm = np.ptp(head.bounds_mm, axis=1)
    field_mm = max(np.multiply(volume.pixels.shape[1:], volume.spacing_mm))
    if spans_mm[:Z].max() > MAX_HEAD_MM or spans_mm[Z] > MAX_FIELD_MM or field_mm < MIN_FIELD_MM:
        raise UnusableImageError(f"by its spacing, the head would be {spans_mm.max():.0f} mm long")


def is_small_field(volume: Volume) -> bool:
    """A series aimed at one structure, such as the pituitary, whose small lesions the models were not shown."""
    spans_mm = sorted((axis.index, np.ptp(axis.coordinates_mm) + axis.spacing_mm) for axis in volume.axes)
    return bool(spans_mm[0][1] < THIN_SLAB_MM or max(spans_mm[1][1], spans_mm[2][1]) < SMALL_FIELD_MM)


def content_fractions(content: Floats) -> Floats:
    """The mean over the half of the slices that look most like brain. A head series also shows neck and air."""
    brain = 1 - content[:, CONTENT_CLASSES.index(NOT_BRAIN)]
    return content[np.argsort(-brain)[: (len(content) + 1) // 2]].mean(0)


def brain_probability(fractions: Floats) -> float:
    return float(fractions[: len(STRUCTURAL_SEQUENCES)].sum())


def refuse_content(volume: Volume, fractions: Floats, brain_threshold: float) -> Assessment | None:
    """The assessment of a volume in which the detector sees no structural brain."""
    if brain_probability(fractions) >= brain_threshold:
        return None
    not_brain, not_structural = (fractions[CONTENT_CLASSES.index(name)] for name in (NOT_BRAIN, NOT_STRUCTURAL))
    if not_structural > not_brain:
        coarse = ECHO_PLANAR_PIXEL_MM <= min(volume.spacing_mm) < COARSE_PIXEL_MM
        return Assessment(reason="not structural, judging by the pixels", precludes_negative=not coarse)
    return Assessment(
        reason="not a brain, judging by the pixels",
        precludes_negative=True,
        out_of_scope=bool(not_brain >= SURELY),
        center_mm=volume.center_mm,
    )


def refuse_anatomy(volume: Volume, head: Head, alignment: Alignment) -> Assessment | None:
    """The assessment of an object that lacks the anatomy of a head, whatever the detector takes it for."""
    if alignment.is_reliable or _is_too_little_to_align(volume, head):
        return None
    return Assessment(reason="not a brain: it does not match the anatomy of a head", precludes_negative=True)


def _is_too_little_to_align(volume: Volume, head: Head) -> bool:
    """A thin slab, a stack with wide gaps, or a small field within something larger."""
    across = [axis for axis in range(3) if axis != volume.normal_axis]
    is_cut = any(head.mask.take([0, -1], axis).mean() > 0.3 for axis in across)
    if np.ptp(head.bounds_mm[across], axis=1).max() < SMALLEST_HEAD_MM and not is_cut:
        return False
    slices = head.axes[volume.normal_axis]
    covered_mm = len(slices.coordinates_mm) * slices.spacing_mm
    has_gaps = covered_mm < 0.8 * np.ptp(slices.coordinates_mm)
    return bool(covered_mm < ALIGNABLE_SLAB_MM or has_gaps or (is_cut and is_small_field(volume)))


def sequence_of(fractions: Floats) -> str:
    """Contrast is claimed only where it is clear: a negative says so, and a type rests on it."""
    t1, t1c, t2, flair = fractions[: len(STRUCTURAL_SEQUENCES)]
    weighted = "T1c" if t1c >= CLEAR_CONTRAST * (t1 + t1c) else "T1"
    return max((t1 + t1c, weighted), (t2, "T2"), (flair, "FLAIR"))[1]
