"""Deciding from the pixels whether a volume is a structural brain series, and which."""

import numpy as np

from ..labels import CONTENT_CLASSES, NOT_BRAIN, NOT_STRUCTURAL, STRUCTURAL_SEQUENCES
from ..volumes.volume import Floats, Volume
from .results import Assessment

MIN_GRAY_LEVELS = 16
SMALL_FIELD_MM = 150.0
THIN_SLAB_MM = 60.0
ECHO_PLANAR_PIXEL_MM = 1.7
CLEAR_CONTRAST = 0.65
SURELY = 0.85


def refuse_mask(volume: Volume) -> Assessment | None:
    sample = volume.pixels[:: max(1, len(volume.pixels) // 16), ::3, ::3]
    if 1 < len(np.unique(sample)) < MIN_GRAY_LEVELS:
        return Assessment(reason="a mask or label image, not structural")
    return None


def is_small_field(volume: Volume) -> bool:
    """A series aimed at one structure, such as the pituitary, whose small lesions the models were not shown."""
    spans_mm = sorted((axis.index, np.ptp(axis.coordinates_mm) + axis.spacing_mm) for axis in volume.axes)
    return bool(spans_mm[0][1] < THIN_SLAB_MM or max(spans_mm[1][1], spans_mm[2][1]) < SMALL_FIELD_MM)


def content_shares(content: Floats) -> Floats:
    """The mean over the half of the slices that look most like brain. A head series also shows neck and air."""
    brain = 1 - content[:, CONTENT_CLASSES.index(NOT_BRAIN)]
    return content[np.argsort(-brain)[: (len(content) + 1) // 2]].mean(0)


def refuse_content(volume: Volume, shares: Floats, brain_from: float) -> Assessment | None:
    if shares[: len(STRUCTURAL_SEQUENCES)].sum() >= brain_from:
        return None
    not_brain, not_structural = (shares[CONTENT_CLASSES.index(name)] for name in (NOT_BRAIN, NOT_STRUCTURAL))
    if not_structural > not_brain:
        coarse = min(volume.spacing_mm) >= ECHO_PLANAR_PIXEL_MM
        return Assessment(reason="not structural, judging by the pixels", bars_negative=not coarse)
    x, y, z = sum(axis.direction * axis.coordinates_mm.mean() for axis in volume.axes).tolist()  # type: ignore[union-attr]
    return Assessment(
        reason="not a brain, judging by the pixels",
        bars_negative=True,
        out_of_scope=bool(not_brain >= SURELY),
        center_mm=(x, y, z),
    )


def sequence_of(shares: Floats) -> str:
    """Contrast is claimed only where it is clear: a negative says so, and a type rests on it."""
    t1, t1c, t2, flair = shares[: len(STRUCTURAL_SEQUENCES)]
    weighted = "T1c" if t1c >= CLEAR_CONTRAST * (t1 + t1c) else "T1"
    return max((t1 + t1c, weighted), (t2, "T2"), (flair, "FLAIR"))[1]
