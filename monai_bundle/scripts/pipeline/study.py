"""From the files of a study to its result: the path behind the node, its commands and the bundle's own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..results import SeriesResult, StudyContext, StudyResult
from .files import SeriesFiles, StudyFiles


class SeriesAnalyzer(Protocol):
    """A loaded bundle. The node runs it in a process of its own, and keeps its results."""

    def examine(self, files: SeriesFiles) -> SeriesResult:
        """Read a series' files, and assess each of its stacks."""

    def conclude(self, series: Sequence[SeriesResult], context: StudyContext) -> StudyResult:
        """The study's result, from its series in the order of their arrival."""


@dataclass(frozen=True)
class Analysis:
    result: StudyResult
    series: tuple[SeriesResult, ...]
    """Those that the result rests on, in the order of their arrival."""
    header_file: Path | None
    """A DICOM file of the study's patient, for the header of a report. None if there is none at hand."""


@dataclass(frozen=True)
class Refusal:
    """An image that was offered, and not stored."""

    series_key: str
    sop_digest: str


def analyze_study(
    study: StudyFiles,
    analyzer: SeriesAnalyzer,
    min_age_years: float = 0,
    purged: Sequence[SeriesResult] = (),
    refused: Mapping[Refusal, str] | None = None,
    missing: Sequence[str] = (),
) -> Analysis:
    """``purged`` has the results of series whose images are gone. ``refused`` gives the reason for each refusal,
    which precludes a negative until that image comes. ``missing`` gives other such reasons."""
    present = _examine(study.series, analyzer)
    series = _merge_purged(purged, [result for _, result in present])
    reasons = {reason for refusal, reason in (refused or {}).items() if not _has_come(refusal, series)}
    context = StudyContext(study_uid=study.study_uid, min_age_years=min_age_years, missing=(*sorted(reasons), *missing))
    result = analyzer.conclude(series, context)
    of_the_patient = [
        (one.header.is_mr, order, files.paths[one.header.file_index])
        for order, (files, one) in enumerate(present)
        if one.header.patient and result.patient and one.header.patient.is_filed_as(result.patient)
    ]
    return Analysis(result, tuple(series), max(of_the_patient)[-1] if of_the_patient else None)


def _examine(listed: Sequence[SeriesFiles], analyzer: SeriesAnalyzer) -> list[tuple[SeriesFiles, SeriesResult]]:
    """Examine each series, and then as one those that turn out to be parts of one volume."""
    examined = [(files, analyzer.examine(files)) for files in listed]
    in_order = dict(enumerate(examined))
    for indices in _parts_of_volumes([result for _, result in examined]):
        joined = SeriesFiles.joined([in_order.pop(index)[0] for index in indices])
        in_order[max(indices)] = joined, analyzer.examine(joined)
    return [in_order[index] for index in sorted(in_order)]


def _parts_of_volumes(results: Sequence[SeriesResult]) -> list[list[int]]:
    """Groups of series of one acquisition that have no slice position in common."""
    volumes: dict[str, list[tuple[list[int], set[int]]]] = defaultdict(list)
    for index in sorted(range(len(results)), key=lambda index: results[index].header.number or 0):
        if acquisition := results[index].acquisition:
            depths = results[index].depths
            volume = next((volume for volume in volumes[acquisition] if depths.isdisjoint(volume[1])), None)
            if volume is None:
                volumes[acquisition].append(([index], set(depths)))
            else:
                volume[0].append(index)
                volume[1].update(depths)
    return [sorted(indices) for found in volumes.values() for indices, _ in found if len(indices) > 1]


def _merge_purged(purged: Sequence[SeriesResult], present: Sequence[SeriesResult]) -> list[SeriesResult]:
    """Keep a purged series' stored result until all of its images have been received again.

    Until then, ignore those that have, unless they are another patient's.
    """
    kept = [old for old in purged if not any(_holds_all(new, old) for new in present)]

    def is_repeat(new: SeriesResult) -> bool:
        return any(_holds_all(old, new) and _same_patient(old, new) for old in kept)

    return kept + [new for new in present if new.quarantined or not is_repeat(new)]


def _holds_all(whole: SeriesResult, part: SeriesResult) -> bool:
    return whole.keys >= part.keys and whole.instances >= part.instances


def _same_patient(old: SeriesResult, new: SeriesResult) -> bool:
    patient = old.header.patient
    return patient is not None and all(patient.is_filed_as(other) for other in new.header.patients)


def _has_come(refusal: Refusal, series: Sequence[SeriesResult]) -> bool:
    return any(refusal.series_key in one.keys and refusal.sop_digest in one.sop_instances for one in series)
