"""From a volume to its assessment, with the networks."""

from dataclasses import asdict
from functools import cache

from ..pipeline.findings import build_finding
from ..results import Assessment, Finding, Kind
from ..transforms.framing import Z
from ..volumes.volume import UnusableImageError, Volume, lost
from . import admission, coverage, outlines
from .calibration import Calibration
from .midline import Midline
from .networks import Classification, DetectorOutput, Networks
from .regions import Region, find_regions

BRAIN_CENTER_DEPTH_MM = 75.0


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
        sequence = admission.sequence_of(fractions)
        score, findings = self._find(volume, output, sequence)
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

    def _find(self, volume: Volume, output: DetectorOutput, sequence: str) -> tuple[float, tuple[Finding, ...]]:
        """The volume's score, and its findings."""
        midline = cache(lambda: Midline(output.head))
        is_typed = sequence in self.networks.classes.typed_sequences
        scores, findings = [], []
        for region in find_regions(output.logits):
            score, kind, classification = self.judge(output, region)
            scores.append(score)
            lesion = outlines.trace(region, output.logits, output.view, output.head) if kind else None
            if not (kind and classification and lesion):
                continue
            points_mm = outlines.region_points(region, output.view)
            has_sides = volume.has_orientation and midline().is_upright
            findings.append(
                build_finding(
                    volume,
                    lesion,
                    kind,
                    score,
                    tumor_type=classification.tumor_type if is_typed else None,
                    side=midline().side(points_mm) if has_sides else None,
                    place_in_head_mm=midline().place(points_mm) if has_sides else None,
                )
            )
        return max(scores), tuple(findings)
