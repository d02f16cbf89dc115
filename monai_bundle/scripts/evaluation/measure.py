"""Running the analyzer over a manifest, and noting how each result stands to its label."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from tqdm import tqdm

from ..analysis.analyzer import Analyzer
from ..analysis.networks import Scan
from ..analysis.regions import find_regions, to_cells
from ..analysis.results import Assessment, Conclusion
from ..analysis.verdict import conclude
from ..datasets.entry import Entry, naming
from ..datasets.masks import Mask
from ..volumes.volume import Floats, UnusableImageError, Volume
from .disturbances import DISTURBANCES


@dataclass(frozen=True)
class Thumbnail:
    """One slice of a scan, with its map and its true outline."""

    image: NDArray[np.uint8]
    logits: Floats
    truth: Mask


@dataclass(frozen=True)
class SeriesMeasure:
    entry: Entry
    assessment: Assessment
    hits: tuple[bool, ...] = ()
    """For each candidate, whether its outline's key slice overlaps the mask."""
    lesion_ml: float | None = None
    slice_logits: Floats = field(default_factory=lambda: np.zeros(0))
    slice_truths: Mask = field(default_factory=lambda: np.zeros(0, bool))
    lesion_free: Assessment | None = None
    disturbed: dict[str, Assessment] = field(default_factory=dict)
    thumbnail: Thumbnail | None = None


@dataclass(frozen=True)
class PictureMeasure:
    entry: Entry
    score: float
    """Of the strongest region on the lesion, or anywhere if there is no mask."""
    detected: bool
    tumor_type: str | None
    thumbnail: Thumbnail


@dataclass(frozen=True)
class StudyMeasure:
    series: tuple[SeriesMeasure, ...]

    @property
    def entry(self) -> Entry:
        return self.series[0].entry

    @property
    def conclusion(self) -> Conclusion:
        return conclude([series.assessment for series in self.series])

    @property
    def is_right(self) -> bool:
        """A tumor needs its largest finding on the mask, if there is one. "Indeterminate" is never right."""
        conclusion = self.conclusion
        if not self.entry.has_tumor:
            return conclusion.verdict == ("no_tumor_detected" if self.entry.label == "no_tumor" else "not_analyzed")
        largest = conclusion.findings[0] if conclusion.findings else None
        return largest is not None and self.series[largest.assessment].hits[largest.candidate]

    def disturbed_verdicts(self) -> dict[str, str]:
        names = dict.fromkeys(name for series in self.series for name in series.disturbed)
        return {name: conclude([s.disturbed.get(name, s.assessment) for s in self.series]).verdict for name in names}


@dataclass(frozen=True)
class Measures:
    studies: list[StudyMeasure]
    pictures: list[PictureMeasure]

    @property
    def series(self) -> list[SeriesMeasure]:
        return [series for study in self.studies for series in study.series]


def measure(analyzer: Analyzer, entries: Sequence[Entry], disturb: bool = True) -> Measures:
    studies: dict[tuple[str, str], list[SeriesMeasure]] = defaultdict(list)
    pictures = []
    for entry in tqdm(entries, "Analyzing", disable=None):
        if not entry.is_picture:
            studies[entry.source, entry.study].append(_measure_series(analyzer, entry, disturb))
        else:
            pictures.append(_measure_picture(analyzer, entry))
    return Measures([StudyMeasure(tuple(series)) for series in studies.values()], pictures)


def _measure_series(analyzer: Analyzer, entry: Entry, disturb: bool) -> SeriesMeasure:
    volume, mask = entry.read()
    assessment = analyzer.assess(volume)
    try:
        scan = analyzer.networks.scan(volume)
    except UnusableImageError:
        return SeriesMeasure(entry, assessment)
    truth = _truth_cells(scan, mask)
    changed = {name: change(volume) for name, change in DISTURBANCES.items() if disturb}
    return SeriesMeasure(
        entry=entry,
        assessment=assessment,
        hits=tuple(mask is None or _overlaps(mask[c.outlines[0].slice_index], c.box) for c in assessment.candidates),
        lesion_ml=None if mask is None else float(mask.sum() * np.prod([a.spacing_mm for a in volume.axes]) / 1000),
        slice_logits=scan.logits.max((1, 2)),
        slice_truths=np.count_nonzero(truth, (1, 2)) > 0,
        lesion_free=None if mask is None else _assess_lesion_free(analyzer, volume, mask),
        disturbed={name: analyzer.assess(other) for name, other in changed.items() if other},
        thumbnail=_thumbnail(scan, truth),
    )


def _measure_picture(analyzer: Analyzer, entry: Entry) -> PictureMeasure:
    """A picture has no geometry to admit or measure, so it takes the path from the scan to the scored regions."""
    volume, mask = entry.read()
    with naming(entry.image):
        scan = analyzer.networks.scan(volume)
    truth = _truth_cells(scan, mask)
    regions = find_regions(scan.logits)
    on_lesion = [region for region in regions if (region.cells & truth).any()] if entry.mask else regions
    score, status, named = analyzer.judge(scan, (on_lesion or regions)[0])
    named = named or analyzer.networks.name(scan, (on_lesion or regions)[0])
    detected = bool(on_lesion) and status == "suspected"
    return PictureMeasure(entry, score if on_lesion else 0.0, detected, named.tumor_type, _thumbnail(scan, truth))


def _truth_cells(scan: Scan, mask: Mask | None) -> Mask:
    if mask is None:
        return np.zeros(scan.logits.shape, bool)
    outline = torch.as_tensor(mask, dtype=torch.float32, device=scan.slices.device)
    return to_cells(scan.view.cut(outline, scan.head.axes)).cpu().numpy() > 0.05


def _overlaps(mask: Mask, box: tuple[float, float, float, float]) -> bool:
    left, top, right, bottom = np.maximum(box, 0).round().astype(int)
    return bool(mask[top:bottom, left:right].any())


def _assess_lesion_free(analyzer: Analyzer, volume: Volume, mask: Mask) -> Assessment | None:
    """The slices with no lesion on them or next to them, as a series of their own."""
    keep = np.flatnonzero(~ndimage.binary_dilation(mask.any((1, 2))))
    if len(keep) < 2:
        return None
    unnamed = (None,) * len(keep)
    part = replace(
        volume,
        pixels=volume.pixels[keep],
        positions_mm=volume.positions_mm[keep],
        sop_instance_uids=unnamed,
        frames=unnamed,
    )
    return analyzer.assess(part)


def _thumbnail(scan: Scan, truth: Mask) -> Thumbnail:
    index = int((truth.sum((1, 2)) if truth.any() else scan.logits.max((1, 2))).argmax())
    return Thumbnail((scan.slices[index] * 255).byte().cpu().numpy(), scan.logits[index].copy(), truth[index].copy())
