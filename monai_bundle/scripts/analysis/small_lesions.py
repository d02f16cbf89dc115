"""Small enhancing lesions, which a network of their own finds on post-contrast T1."""

import numpy as np
from scipy import ndimage

from ..anatomy.alignment import Alignment
from ..volumes.volume import Floats
from .networks import DetectorOutput
from .outlines import region_points
from .regions import Region, find_regions

LEAST_LOGIT = 0.0
LEAST_DEPTH_MM = -7.0
"""Within the brain. Fiducial markers, scalp cysts and the mucosa enhance too."""
OUTLINE_LOGITS = 2.5
"""A lesion's cells are those within this much of its peak."""


def find_small_lesions(logits: Floats, output: DetectorOutput, alignment: Alignment | None) -> list[Region]:
    """The peaks of that network's map, strongest first. With an alignment, only those within the skull."""
    if logits.max() < LEAST_LOGIT:
        return []
    lesions = []
    for region in find_regions(logits - 1 - LEAST_LOGIT):
        peak = float(logits[region.cells].max())
        pieces, _ = ndimage.label(region.cells & (logits > peak - OUTLINE_LOGITS), np.ones((3, 3, 3)))
        lesion = Region(pieces == pieces[region.cells][logits[region.cells].argmax()], peak)
        if not alignment or alignment.depth_mm(region_points(lesion, output.view)).max() > LEAST_DEPTH_MM:
            lesions.append(lesion)
    return lesions
