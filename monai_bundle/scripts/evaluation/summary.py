"""The metrics of an evaluation, each with a 95% interval over patients."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from ..labels import NO_TUMOR, NOT_BRAIN
from ..pipeline.verdict import conclude
from .measure import Measures, PictureMeasure, SeriesMeasure, StudyMeasure
from .placement import Placement

RESAMPLES = 500
LARGE_LESION_PIXELS = 300
PLACED = "Placed lesions found, by diameter"
Trial = tuple[str, bool]
"""A patient, and whether the thing counted happened."""


@dataclass(frozen=True)
class Metric:
    table: str
    name: str
    value: float
    low: float
    high: float
    count: int | None
    total: int


def summarize(measures: Measures, placements: Sequence[Placement] = ()) -> list[Metric]:
    """Every metric that the data allows."""
    parts = (
        _studies(measures),
        _series(measures),
        _slices(measures),
        _pictures(measures.pictures),
        _by(PLACED, ((f"{p.diameter_mm:2} mm", p.entry.subject, p.is_found) for p in placements)),
        _perturbed(measures),
    )
    return [metric for part in parts for metric in part]


def _bootstrap(patients: Sequence[str], statistic: Callable[[np.ndarray], float]) -> tuple[float, float]:
    """Resample whole patients. ``statistic`` gets a weight for each observation."""
    names, index = np.unique(patients, return_inverse=True)
    weights = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    low, high = np.nanpercentile([statistic(draw[index]) for draw in weights], [2.5, 97.5])
    return float(low), float(high)


def _fraction(table: str, name: str, trials: Iterable[Trial]) -> Iterator[Metric]:
    """Wilson's interval over patients where each counts once or all agree, as a bootstrap would then claim too much."""
    if not (trials := list(trials)):
        return
    patients, outcomes = zip(*trials, strict=True)
    count, people = sum(outcomes), len(set(patients))
    if people == len(trials) or count in (0, len(trials)):
        low, high = binomtest(count * people // len(trials), people).proportion_ci(method="wilson")
    else:
        low, high = _bootstrap(patients, lambda weights: float(np.average(outcomes, weights=weights)))
    yield Metric(table, name, count / len(trials), float(low), float(high), int(count), len(trials))


def _by(table: str, trials: Iterable[tuple[str, str, bool]]) -> Iterator[Metric]:
    groups: dict[str, list[Trial]] = defaultdict(list)
    for group, patient, outcome in trials:
        groups[group].append((patient, outcome))
    for group in sorted(groups):
        yield from _fraction(table, group, groups[group])


def _size_class(study: StudyMeasure) -> str:
    largest_ml = max(series.lesion_ml or 0 for series in study.series)
    return "a. under 10 ml" if largest_ml < 10 else "b. 10 to 50 ml" if largest_ml < 50 else "c. 50 ml or more"


def _studies(measures: Measures) -> Iterator[Metric]:
    studies = [(study, study.entry.subject) for study in measures.studies]
    tumors = [(study, who) for study, who in studies if study.entry.has_tumor]
    clear = [(study, who) for study, who in studies if study.entry.label == NO_TUMOR]
    yield from _fraction(
        "Studies", "Tumor suspected, with the largest finding on the lesion", ((who, s.is_right) for s, who in tumors)
    )
    yield from _fraction("Studies", "No tumor: cleared", ((who, s.is_right) for s, who in clear))
    alarms = ((who, s.conclusion.verdict == "tumor_suspected") for s, who in clear)
    yield from _fraction("Studies", "No tumor: called tumor suspected", alarms)
    strays = ((who, not all(map(s.is_on_lesion, s.conclusion.findings[1:]))) for s, who in tumors if s.entry.mask)
    yield from _fraction("Studies", "Tumor: a further finding lies on no lesion", strays)
    yield from _by("Studies right, by source", ((s.entry.source, who, s.is_right) for s, who in studies))
    yield from _by("Studies right, by number of series", ((str(len(s.series)), who, s.is_right) for s, who in studies))
    yield from _by(
        "Studies right, by lesion size", ((_size_class(s), who, s.is_right) for s, who in tumors if s.entry.mask)
    )


def _series(measures: Measures) -> Iterator[Metric]:
    def group(series: SeriesMeasure) -> str:
        return f"{'Tumor' if series.entry.has_tumor else 'No tumor'}, {series.entry.sequence or 'unknown sequence'}"

    heads = [series for series in measures.series if series.entry.label != NOT_BRAIN]
    yield from _by(
        "Series right alone, by sequence", ((group(s), s.entry.subject, StudyMeasure((s,)).is_right) for s in heads)
    )
    others = ((s.entry.subject, s.assessment.used) for s in measures.series if s.entry.label == NOT_BRAIN)
    yield from _fraction("Series", "Not a brain, but analyzed", others)
    yield from _fraction(
        "Series", "A brain, but not analyzed", ((s.entry.subject, not s.assessment.used) for s in heads)
    )
    named = ((s.entry.subject, s.assessment.sequence == s.entry.sequence) for s in heads if s.entry.sequence)
    yield from _fraction("Series", "Sequence named rightly", named)
    typed = [(s, conclude([s.assessment]).tumor_type) for s in heads if s.entry.has_type]
    yield from _fraction(
        "Series", "Type right, where one is given", ((s.entry.subject, t == s.entry.label) for s, t in typed if t)
    )
    yield from _by(
        "Lesion-free part of a tumor series called tumor suspected",
        (
            (s.entry.sequence or "unknown", s.entry.subject, conclude([s.lesion_free]).verdict == "tumor_suspected")
            for s in heads
            if s.lesion_free and s.lesion_free.used
        ),
    )


def slices_by_sequence(measures: Measures) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For tumor patients with masks, by source and sequence: each slice's patient, truth and highest logit."""
    groups: dict[str, list[SeriesMeasure]] = defaultdict(list)
    for series in measures.series:
        if series.slice_truths.any() and not series.slice_truths.all():
            groups[f"{series.entry.source}, {series.entry.sequence or 'unknown'}"].append(series)
    return {
        name: (
            np.concatenate([[series.entry.subject] * len(series.slice_truths) for series in group]),
            np.concatenate([series.slice_truths for series in group]),
            np.concatenate([series.slice_logits for series in group]),
        )
        for name, group in sorted(groups.items())
    }


def _slices(measures: Measures) -> Iterator[Metric]:
    for name, (patients, truths, logits) in slices_by_sequence(measures).items():
        low, high = _bootstrap(patients.tolist(), lambda weights: roc_auc_score(truths, logits, sample_weight=weights))  # noqa: B023
        yield Metric(
            "Slice AUC within tumor patients", name, roc_auc_score(truths, logits), low, high, None, len(truths)
        )


def _picture_group(picture: PictureMeasure) -> str:
    name = f"{picture.entry.source}, {picture.entry.label}"
    if not picture.other_lesion_pixels:
        return name
    size = "over" if picture.other_lesion_pixels > LARGE_LESION_PIXELS else "up to"
    return f"{name}, with another lesion of {size} {LARGE_LESION_PIXELS} pixels"


def _pictures(pictures: Sequence[PictureMeasure]) -> Iterator[Metric]:
    detections = ((_picture_group(p), p.entry.subject, p.detected) for p in pictures)
    yield from _by("Single slices detected (on the lesion, if there is one)", detections)
    typed = [(p, p.tumor_type == p.entry.label) for p in pictures if p.entry.has_type]
    yield from _by(
        "Type right, by slice, misses included", ((p.entry.source, p.entry.subject, right) for p, right in typed)
    )
    yield from _by(
        "Type right, by detected slice", ((p.entry.source, p.entry.subject, right) for p, right in typed if p.detected)
    )
    detected = [(p, right) for p, right in typed if p.detected]
    yield from _by(
        "Type given, by detected slice", ((p.entry.source, p.entry.subject, p.is_typed) for p, _ in detected)
    )
    yield from _by(
        "Type right where given, by slice",
        ((p.entry.source, p.entry.subject, right) for p, right in detected if p.is_typed),
    )


def _perturbed(measures: Measures) -> Iterator[Metric]:
    changes = [
        (name, study.entry.subject, verdict != study.conclusion.verdict)
        for study in measures.studies
        if study.entry.label != NOT_BRAIN
        for name, verdict in study.perturbed_verdicts().items()
    ]
    yield from _fraction("Verdicts changed", "All perturbations", ((who, changed) for _, who, changed in changes))
    yield from _by("Verdicts changed", changes)
