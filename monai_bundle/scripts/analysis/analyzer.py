"""The one path from a volume to a result, behind the bundle's CLI, its evaluation and the node."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from ..transforms.framing import Z
from ..volumes.volume import Skipped, UnusableImageError, Volume, lost
from . import admission, coverage, outlines
from .calibration import Calibration
from .midline import Midline
from .networks import Naming, Networks, Scan
from .regions import Region, find_regions
from .results import Assessment, Candidate, Status
from .verdict import conclude

BRAIN_CENTER_DEPTH_MM = 75.0
ASSESSMENT = TypeAdapter(Assessment)


class Analyzer:
    def __init__(self, networks: Networks, calibration: Calibration) -> None:
        self.networks = networks
        self.calibration = calibration

    def assess(self, volume: Volume | Skipped) -> Assessment:
        if isinstance(volume, Skipped):
            return Assessment(**asdict(volume))
        try:
            return admission.refuse_mask(volume) or self.assess_scan(volume, self.networks.scan(volume))
        except UnusableImageError as error:
            return self.assess(lost(error))

    def assess_scan(self, volume: Volume, scan: Scan) -> Assessment:
        shares = admission.content_shares(scan.content)
        if refusal := admission.refuse_content(volume, shares, self.calibration.brain_from):
            return refusal
        sequence = admission.sequence_of(shares)
        score, candidates = self.find(volume, scan, sequence)
        gaps, dense = coverage.describe_gaps(volume)
        whole, small = coverage.shows_whole_brain(scan.head), admission.is_small_field(volume)
        extent = "a small field, in which small lesions are not assessed" if small else "covers only part of the brain"
        center_mm = scan.head.bounds_mm.mean(1)
        center_mm[Z] = max(center_mm[Z], scan.head.bounds_mm[Z, 1] - BRAIN_CENTER_DEPTH_MM)
        x, y, z = (center_mm @ [axis.direction for axis in scan.head.axes]).tolist()
        return Assessment(
            used=True,
            reason=", ".join(filter(None, (None if whole and not small else extent, gaps))) or None,
            bars_negative=small,
            center_mm=(x, y, z),
            sequence=sequence,
            covers_brain=whole and dense,
            score=score,
            candidates=candidates,
            known_types=len(self.networks.classes.tumor_types),
        )

    def judge(self, scan: Scan, region: Region) -> tuple[float, Status | None, Naming | None]:
        """A region's score, its status unless it is dismissed, and the classifier's opinion if that was asked."""
        limits = self.calibration
        score = limits.score(region.peak)
        if score < limits.doubtful_from:
            return score, None, None
        naming = self.networks.name(scan, region)
        vetoed = naming.no_tumor >= limits.veto_from
        if score < limits.suspected_from:
            return score, None if vetoed else "doubtful", naming
        # The classifier knows no metastasis, so it cannot clear a strong detection.
        return score, "vetoed" if vetoed else "suspected", naming

    def find(self, volume: Volume, scan: Scan, sequence: str) -> tuple[float, tuple[Candidate, ...]]:
        """The volume's score, and its candidates."""
        judged = [(region, *self.judge(scan, region)) for region in find_regions(scan.logits)]
        midline = cache(lambda: Midline(scan.head))
        candidates = []
        for region, score, status, naming in judged:
            if not status or not naming:
                continue
            traced = outlines.trace(region, scan.logits, scan.view, scan.head, volume)
            if not traced:  # it lies in the margin around the images
                continue
            center_mm, size_mm = outlines.measure(traced, volume)
            candidates.append(
                Candidate(
                    score=score,
                    status=status,
                    tumor_type=naming.tumor_type if sequence in self.networks.classes.typed_sequences else None,
                    side=midline().side(outlines.region_points(region, scan.view)),
                    size_mm=round(size_mm, 1),
                    center_mm=tuple(center_mm.round(1).tolist()),
                    box=outlines.box_of(traced[0]),
                    outlines=traced,
                )
            )
        return max(score for _, score, _, _ in judged), tuple(candidates)


class PlainAnalyzer:
    """The analyzer as the node calls it: arrays and plain values in and out, and no class of this bundle."""

    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer

    def assess(self, volume: Mapping[str, Any]) -> dict[str, Any]:
        return ASSESSMENT.dump_python(self.analyzer.assess(Volume(**volume)))

    def conclude(self, assessments: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return asdict(conclude([ASSESSMENT.validate_python(one) for one in assessments]))
