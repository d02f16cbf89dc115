"""Running the analyzer over a manifest, and noting how each result stands to its label."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from tqdm import tqdm

from ..analysis.admission import content_fractions, sequence_of
from ..analysis.analyzer import Analyzer
from ..analysis.networks import DetectorOutput
from ..analysis.regions import to_cells
from ..datasets.entry import Entry, blaming
from ..datasets.masks import Mask
from ..pipeline.series import assess_volume
from ..pipeline.verdict import conclude
from ..results import Assessment, Conclusion, Finding
from ..volumes.volume import Floats, UnusableImageError, Volume
from .perturbations import PERTURBATIONS


@dataclass(frozen=True)
class Thumbnail:
    """One slice of a series, with its map and its true outline."""

    image: NDArray[np.uint8]
    logits: Floats
    truth: Mask


@dataclass(frozen=True)
class SeriesMeasure:
    entry: Entry
    assessment: Assessment
    hits: frozenset[str] = frozenset()
    """The tracking UID of each finding whose box overlaps the mask."""
    lesion_ml: float | None = None
    slice_logits: Floats = field(default_factory=lambda: np.zeros(0))
    slice_truths: Mask = field(default_factory=lambda: np.zeros(0, bool))
    lesion_free: Assessment | None = None
    perturbed: dict[str, Assessment] = field(default_factory=dict)
    thumbnail: Thumbnail | None = None


@dataclass(frozen=True)
class PictureMeasure:
    entry: Entry
    score: float
    """Of the strongest region on the lesion, or anywhere if there is no mask."""
    detected: bool
    tumor_type: str | None
    """The most likely one, detected or not."""
    is_typed: bool
    """Whether a report would give that type."""
    thumbnail: Thumbnail
    other_lesion_pixels: int = 0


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
        return bool(conclusion.findings) and self.is_on_lesion(conclusion.findings[0])

    def is_on_lesion(self, finding: Finding) -> bool:
        return any(finding.tracking_uid in series.hits for series in self.series)

    def perturbed_verdicts(self) -> dict[str, str]:
        """The study's verdict under each perturbation."""
        names = dict.fromkeys(name for series in self.series for name in series.perturbed)
        return {name: conclude([s.perturbed.get(name, s.assessment) for s in self.series]).verdict for name in names}


@dataclass(frozen=True)
class Measures:
    studies: list[StudyMeasure]
    pictures: list[PictureMeasure]

    @property
    def series(self) -> list[SeriesMeasure]:
        return [series for study in self.studies for series in study.series]


def measure(analyzer: Analyzer, entries: Sequence[Entry], perturb: bool = True) -> Measures:
    """Assess each series, alone and as a part of its study, and each picture."""
    studies: dict[tuple[str, str], list[SeriesMeasure]] = defaultdict(list)
    pictures = []
    for entry in tqdm(entries, "Analyzing", disable=None):
        if not entry.is_picture:
            studies[entry.source, entry.study].append(_measure_series(analyzer, entry, perturb))
        else:
            pictures.append(_measure_picture(analyzer, entry))
    return Measures([StudyMeasure(tuple(series)) for series in studies.values()], pictures)


def _measure_series(analyzer: Analyzer, entry: Entry, perturb: bool) -> SeriesMeasure:
    volume, mask = entry.read()
    assessment = assess_volume(volume, analyzer)
    try:
        output = analyzer.networks.detect(volume)
    except UnusableImageError:
        return SeriesMeasure(entry, assessment)
    truth = truth_cells(output, mask)
    changed = {name: change(volume) for name, change in PERTURBATIONS.items() if perturb}
    return SeriesMeasure(
        entry=entry,
        assessment=assessment,
        hits=frozenset(one.tracking_uid for one in assessment.findings if mask is None or overlaps(one, mask)),
        lesion_ml=None if mask is None else float(mask.sum() * np.prod([a.spacing_mm for a in volume.axes]) / 1000),
        slice_logits=output.logits.max((1, 2)),
        slice_truths=np.count_nonzero(truth, (1, 2)) > 0,
        lesion_free=None if mask is None else _assess_lesion_free(analyzer, volume, mask),
        perturbed={name: assess_volume(other, analyzer) for name, other in changed.items() if other},
        thumbnail=_thumbnail(output, truth),
    )


def _measure_picture(analyzer: Analyzer, entry: Entry) -> PictureMeasure:
    """A picture has no geometry to admit or measure, so it takes the path from the detector to the scored regions."""
    volume, mask = entry.read()
    with blaming(entry.image):
        output = analyzer.networks.detect(volume)
    truth, other_mask = truth_cells(output, mask), entry.read_other_mask(volume)
    sequence = sequence_of(content_fractions(output.content))
    found = analyzer.detections(output, sequence, alignment=None)
    on_lesion = [one for one in found if (one.region.cells & truth).any()] if entry.mask else found
    best = max(on_lesion or found, key=lambda one: (one.kind == "suspected", one.score))
    classification = best.classification or analyzer.networks.classify(output, best.region)
    return PictureMeasure(
        entry=entry,
        score=best.score if on_lesion else 0.0,
        detected=bool(on_lesion) and best.kind == "suspected",
        tumor_type=classification.tumor_type,
        is_typed=bool(analyzer.reported_type(best.classification, entry.sequence or sequence)),
        thumbnail=_thumbnail(output, truth),
        other_lesion_pixels=0 if other_mask is None else int(other_mask.sum()),
    )


def truth_cells(output: DetectorOutput, mask: Mask | None) -> Mask:
    if mask is None:
        return np.zeros(output.logits.shape, bool)
    outline = torch.as_tensor(mask, dtype=torch.float32, device=output.slices.device)
    return to_cells(output.view.cut(outline, output.head.axes)).cpu().numpy() > 0.05


def overlaps(finding: Finding, mask: Mask) -> bool:
    """Whether a finding's box, on its slice, holds some of the mask."""
    left, top, right, bottom = map(round, finding.box)
    return bool(mask[finding.slice_index, top:bottom, left:right].any())


def _assess_lesion_free(analyzer: Analyzer, volume: Volume, mask: Mask) -> Assessment | None:
    """The slices with no lesion on them or next to them, as a series of their own, however few they are."""
    keep = np.flatnonzero(~ndimage.binary_dilation(mask.any((1, 2))))
    return analyzer(volume.select(keep)) if len(keep) >= 2 else None


def _thumbnail(output: DetectorOutput, truth: Mask) -> Thumbnail:
    index = int((truth.sum((1, 2)) if truth.any() else output.logits.max((1, 2))).argmax())
    image = (output.slices[index] * 255).byte().cpu().numpy()
    return Thumbnail(image, output.logits[index].copy(), truth[index].copy())
