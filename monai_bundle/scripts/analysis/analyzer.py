"""From a volume to its assessment, with the networks."""

from dataclasses import asdict, dataclass, replace
from functools import cache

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
from .small_lesions import find_small_lesions

BRAIN_CENTER_DEPTH_MM = 75.0
BRIDGE_LOGITS = 1.0
LARGE_LESION_MM2 = 300.0
"""The largest section from which a lesion that is no tumor is reported."""


@dataclass(frozen=True)
class Detection:
    region: Region
    logits: Floats
    """The map from which it is outlined."""
    score: float
    kind: Kind | None
    """None if it is dismissed."""
    classification: Classification | None = None
    is_small_enhancing: bool = False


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

    def detections(self, output: DetectorOutput, sequence: str, alignment: Alignment | None) -> list[Detection]:
        """The detector's regions, strongest first, and then the small enhancing lesions that lie apart from them."""
        found = [self._judge(output, region) for region in find_regions(output.logits, BRIDGE_LOGITS)]
        if sequence != "T1c" or self.calibration.small_lesion_logit is None:
            return found
        logits = self.networks.detect_small(output)
        for region in find_small_lesions(logits, output, alignment):
            score = self.calibration.small_lesion_score(region.peak)
            if score < self.calibration.doubtful_threshold:
                continue
            same = next(
                (i for i, one in enumerate(found) if one.kind == "suspected" and one.region.touches(region)), None
            )
            if same is None:
                kind: Kind = "suspected" if score >= self.calibration.suspected_threshold else "doubtful"
                found.append(Detection(region, logits, score, kind, is_small_enhancing=True))
            elif not _is_large(found[same].region, output):
                found[same] = replace(found[same], is_small_enhancing=True)
        return found

    def _judge(self, output: DetectorOutput, region: Region) -> Detection:
        limits = self.calibration
        score = limits.score(region.peak)
        if score < limits.doubtful_threshold:
            return Detection(region, output.logits, score, kind=None)
        classification = self.networks.classify(output, region)
        vetoed = classification.no_tumor >= limits.veto_threshold and score < limits.sure_threshold
        kind: Kind | None = None if vetoed else "doubtful"
        if score >= limits.suspected_threshold:  # the classifier knows no metastasis, so it cannot clear such a one
            kind = "unlike_tumor" if vetoed else "suspected"
        return Detection(region, output.logits, score, kind, classification)

    def reported_type(self, classification: Classification | None, sequence: str) -> str | None:
        """A type is given only on a sequence where that was validated, and only if it is likely right."""
        if classification is None:
            return None
        is_likely = classification.type_probability >= self.calibration.type_threshold
        return classification.tumor_type if is_likely and sequence in self.networks.classes.typed_sequences else None

    def _find(
        self, volume: Volume, output: DetectorOutput, sequence: str, alignment: Alignment
    ) -> tuple[float, tuple[Finding, ...]]:
        """The volume's score, and its findings."""
        has_sides = volume.has_orientation and (alignment.is_upright or not alignment.is_reliable)
        midline = cache(lambda: Midline(output.head))

        found = self.detections(output, sequence, alignment)
        score = max(one.score for one in found)
        strong = [one.region for one in found if one.kind in ("suspected", "unlike_tumor")]
        for region in self._large_lesions(output):
            if not any((region.cells & other.cells).any() for other in strong):
                tumor_score = self.calibration.score(output.logits[region.cells].max())
                found.append(Detection(region, output.abnormal_logits, tumor_score, "unlike_tumor"))

        findings = []
        for one in found:
            if one.kind is None or not (lesion := outlines.trace(one.region, one.logits, output.view, output.head)):
                continue
            if one.is_small_enhancing:
                lesion = outlines.fit_to_enhancement(lesion, volume)
            points_mm = outlines.region_points(one.region, output.view)
            side, place_mm = (midline().side(points_mm), midline().place(points_mm)) if has_sides else (None, None)
            tumor_type = self.reported_type(one.classification, sequence)
            findings.append(build_finding(volume, lesion, one.kind, one.score, tumor_type, side, place_mm))
        return score, tuple(findings)

    def _large_lesions(self, output: DetectorOutput) -> list[Region]:
        """Lesions of any kind. Small ones are left out, as most old brains have some."""
        least_logit = logit(self.calibration.abnormal_threshold)
        if output.abnormal_logits.max() < least_logit:
            return []
        regions = find_regions(output.abnormal_logits)
        return [region for region in regions if region.peak >= least_logit and _is_large(region, output)]


def _is_large(region: Region, output: DetectorOutput) -> bool:
    cell_mm2 = (CELL_PIXELS * output.view.pixel_mm) ** 2
    return bool(region.cells.sum((1, 2)).max() * cell_mm2 >= LARGE_LESION_MM2)
