"""Small enhancing lesions, which a network of their own finds on post-contrast T1."""

from ..anatomy.alignment import Alignment
from ..volumes.volume import Floats
from .networks import DetectorOutput
from .outlines import region_points
from .regions import Region, find_regions

LEAST_LOGIT = 0.0
LEAST_DEPTH_MM = 0.0
"""Within the brain. Venous sinuses, marrow, mucosa and markers on the scalp are bright too."""


def find_small_lesions(logits: Floats, output: DetectorOutput, alignment: Alignment | None) -> list[Region]:
    """The peaks of that network's map, strongest first. With a reliable alignment, only those that lie in the brain."""
    if logits.max() < LEAST_LOGIT:
        return []
    regions = find_regions(logits, seed_logit=LEAST_LOGIT)
    if alignment is None or not alignment.is_reliable:
        return regions
    return [one for one in regions if alignment.depth_mm(region_points(one, output.view)).mean() > LEAST_DEPTH_MM]
