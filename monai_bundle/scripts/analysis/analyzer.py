"""From a volume to its assessment, with the networks."""

from dataclasses import asdict
from functools import cache

import numpy as np
from scipy.special import logit

from ..anatomy.alignment import Alignment, align
from ..pipeline.findings import build_finding
from ..results import Assessment, Finding, Kind
from ..transforms.framing import Z
from ..volumes.volume import Floats, UnusableImageError, Volume, lost
from . import admission, coverage, outlines
from .calibration import Calibration
from .midline import Midline
from .networks import Classification, DetectorOutput, Networks
from .regions import CELL_PIXELS, Region, find_regions

BRAIN_CENTER_DEPTH_MM = 75.0
LARGE_LESION_MM2 = 300.0
"""The largest section from which a lesion that is no tumor is reported."""


class Analyzer:
    def __init__(self, networks: Networks, calibration: Calibration) -> None:
        self.networks = networks
        self.calibration = calibration

    def __call__(self, volume: Volume) -> Assessment:
        """Whether a volume is a structural brain series, how much of the brain it shows, and its lesions."""
        try:
            return admission.refuse_unseen(volume) or self._assess(volume, self.networks.detect(volume))
        except UnusableImageError as error:
            return Assessment(**asdict(lost(error)))

    def _assess(self, volume: Volume, output: DetectorOutput) -> Assessment:
        fractions = admission.content_fractions(output.content)
        if refusal := admission.refuse_content(volume, fractions, self.calibration.brain_threshold):
            return refusal
        head = output.head
        admission.check_size(volume, head)
        alignment = align(head)
        if refusal := admission.refuse_anatomy(volume, head, alignment):
            return refusal
        sequence = admission.sequence_of(fractions)
        score, findings = self._find(volume, output, sequence, alignment)
        gaps, dense = coverage.describe_gaps(volume)
        whole, small = coverage.shows_whole_brain(head), admission.is_small_field(volume)
        extent = "a small field, in which small lesions are not assessed" if small else "covers only part of the brain"
        center_mm = head.bounds_mm.mean(1)
        center_mm[Z] = max(center_mm[Z], head.bounds_mm[Z, 1] - BRAIN_CENTER_DEPTH_MM)
        return Assessment(
            used=True,
            reason=", ".join(filter(None, (None if whole and not small else extent, gaps))) or None,
            precludes_negative=small,
            center_mm=(center_mm @ [axis.direction for axis in head.axes]).tolist(),
            brain_probability=admission.brain_probability(fractions),
            sequence=sequence,
            covers_brain=whole and dense,
            score=score,
            findings=findings,
            known_types=len(self.networks.classes.tumor_types),
            found_from_mm=self.calibration.found_from_mm,
        )

    def judge(self, output: DetectorOutput, region: Region) -> tuple[float, Kind | None, Classification | None]:
        """A region's score, its kind unless it is dismissed, and the classifier's opinion if that was asked."""
        limits = self.calibration
        score = limits.score(region.peak)
        if score < limits.doubtful_threshold:
            return score, None, None
        classification = self.networks.classify(output, region)
        vetoed = classification.no_tumor >= limits.veto_threshold
        if score < limits.suspected_threshold:
            return score, None if vetoed else "doubtful", classification
        # The classifier knows no metastasis, so it cannot clear a strong detection.
        return score, "unlike_tumor" if vetoed else "suspected", classification

    def reported_type(self, classification: Classification, sequence: str) -> str | None:
        """A type is given only on a sequence where that was validated, and only if it is likely right."""
        is_likely = classification.type_probability >= self.calibration.type_threshold
        return classification.tumor_type if is_likely and sequence in self.networks.classes.typed_sequences else None

    def _find(
        self, volume: Volume, output: DetectorOutput, sequence: str, alignment: Alignment
    ) -> tuple[float, tuple[Finding, ...]]:
        """The volume's score, and its findings."""
        is_turned = alignment.match >= admission.LEAST_MATCH and not alignment.is_upright
        midline = cache(lambda: Midline(output.head))

        def outline(region: Region, logits: Floats, kind: Kind, score: float, tumor_type: str | None) -> list[Finding]:
            lesion = outlines.trace(region, logits, output.view, output.head)
            if lesion is None:
                return []
            if is_turned or not volume.has_orientation:
                return [build_finding(volume, lesion, kind, score, tumor_type, side=None, place_in_head_mm=None)]
            points_mm = outlines.region_points(region, output.view)
            side, place_mm = midline().side(points_mm), midline().place(points_mm)
            return [build_finding(volume, lesion, kind, score, tumor_type, side, place_mm)]

        scores, findings = [], []
        suspected = np.zeros(output.logits.shape, bool)
        for region in find_regions(output.logits):
            score, kind, classification = self.judge(output, region)
            scores.append(score)
            if kind and classification:
                findings += outline(region, output.logits, kind, score, self.reported_type(classification, sequence))
                suspected |= region.cells & (kind != "doubtful")
        for region in self._large_lesions(output):
            if not (region.cells & suspected).any():
                score = self.calibration.score(output.logits[region.cells].max())
                findings += outline(region, output.abnormal_logits, "unlike_tumor", score, None)
        return max(scores), tuple(findings)

    def _large_lesions(self, output: DetectorOutput) -> list[Region]:
        """Lesions of any kind. Small ones are left out, as most old brains have some."""
        least_logit = logit(self.calibration.abnormal_threshold)
        if output.abnormal_logits.max() < least_logit:
            return []
        cell_mm2 = (CELL_PIXELS * output.view.pixel_mm) ** 2
        return [
            region
            for region in find_regions(output.abnormal_logits)
            if region.peak >= least_logit and region.cells.sum((1, 2)).max() * cell_mm2 >= LARGE_LESION_MM2
        ]
