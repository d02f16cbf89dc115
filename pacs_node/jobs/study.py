"""The job that takes a study as far as it can go: analyze what has come, and close it once it is quiet."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset

from monai_bundle.scripts.volumes.elements import text
from monai_bundle.scripts.volumes.opening import read_front

from ..analyze.process import AnalysisProcess
from ..analyze.results import SeriesResult, StudyResult
from ..analyze.series import SeriesFiles, result_digest
from ..analyze.study import decide, lead_series, merge_purged
from ..digests import digest
from ..report.wording import HEADLINES
from ..select.identity import study_uid
from ..settings import Settings
from ..spool.layout import AGAIN, REQUEST, Entry, Spool, list_entries, make_folder, sync_folder
from ..spool.records import Label, Record
from ..spool.senders import quiet_seconds
from .reporting import issue_report

logger = logging.getLogger(__name__)


def advance(spool: Spool, settings: Settings, analysis: AnalysisProcess, key: str) -> None:
    """Safe to repeat, and to interrupt anywhere: images leave the inbox only after their result is recorded."""
    inbox = spool.inbox / key
    with spool.working_on(key):
        if not inbox.exists():
            return
        arrivals = list_entries(inbox)
        changed_at = inbox.stat().st_mtime
        images = sorted(
            (entry for entry in (*list_entries(spool.images / key), *arrivals) if entry.series != REQUEST),
            key=lambda entry: (entry.path.stat().st_mtime_ns, entry.path.name),
        )
        if arrivals and images and not _analyze_and_close(spool, settings, analysis, key, arrivals, images, changed_at):
            return
        _archive(spool, key, arrivals)


def _analyze_and_close(
    spool: Spool,
    settings: Settings,
    analysis: AnalysisProcess,
    key: str,
    arrivals: Sequence[Entry],
    images: Sequence[Entry],
    changed_at: float,
) -> bool:
    started = time.monotonic()
    known = spool.read_record(key)
    requests = [e for e in arrivals if e.series == REQUEST and not (known and e.digest in known.requests_served)]
    again = any(request.sender == AGAIN for request in requests)
    stored = spool.read_series(key)
    present = _examine(analysis, images, [] if again else stored)
    series = merge_purged([one for one in stored if one.purged] + present)
    if (kept := [one for one in series if one.purged] + present) != stored:
        spool.write_series(key, kept)
    front = read_front(_find_file(images, lead_series(present).latest_file))
    result = decide(study_uid(front), series, analysis.conclude, analysis.model, settings.min_age_years)

    due_at = changed_at + quiet_seconds(settings, arrivals)
    closing = time.time() >= due_at and set(list_entries(spool.inbox / key)) == set(arrivals)
    with spool.recording(key):
        record = _updated(spool.read_record(key), key, result, front, images, arrivals)
        record.analysis_seconds += time.monotonic() - started
        record.set_aside = any(one.set_aside for one in series)
        record.closed_at = time.time() if closing else None
        if closing:
            record.requests_served |= {request.digest: request.sender for request in requests}
            issue_report(spool, settings, record, result, front, forced=again)
        else:
            spool.write_record(record)
            clock = time.strftime("%H:%M:%S", time.localtime(due_at))
            headline = HEADLINES[result.outcome.verdict]
            logger.info(
                "Study %s so far: %s. It closes and is reported at %s unless more images come.", key, headline, clock
            )
    return closing


def _examine(analysis: AnalysisProcess, images: Sequence[Entry], cache: Sequence[SeriesResult]) -> list[SeriesResult]:
    by_series: dict[str, dict[str, Path]] = defaultdict(dict)
    for entry in images:  # the same bytes twice are one file, as late as its last arrival
        by_series[entry.series].pop(entry.digest, None)
        by_series[entry.series][entry.digest] = entry.path
    cached = {result.digest: result for result in cache if not result.purged}
    listed = (SeriesFiles(key, tuple(files.values()), digest(*files)) for key, files in by_series.items())
    return [cached.get(result_digest(files, analysis.model)) or analysis.examine(files) for files in listed]


def _find_file(images: Sequence[Entry], name: str) -> Path:
    return next(entry.path for entry in images if entry.path.name == name)


def _updated(
    record: Record | None,
    key: str,
    result: StudyResult,
    front: Dataset,
    images: Sequence[Entry],
    arrivals: Sequence[Entry],
) -> Record:
    first_at, last_at = (entry.path.stat().st_mtime for entry in (images[0], images[-1]))
    record = record or Record(key=key, outcome=result.outcome, first_image_at=first_at, last_image_at=last_at)
    record.outcome, record.last_image_at, record.images_purged = result.outcome, last_at, False
    record.images = len({entry.digest for entry in images})
    record.senders = sorted({*record.senders, *(entry.sender for entry in arrivals)} - {AGAIN})
    record.label = Label(
        patient_name=text(front, "PatientName")[:200],
        patient_id=text(front, "PatientID")[:200],
        accession_number=text(front, "AccessionNumber")[:200],
        study_date=text(front, "StudyDate")[:200],
    )
    return record


def _archive(spool: Spool, key: str, arrivals: Sequence[Entry]) -> None:
    folder = spool.images / key
    make_folder(folder)
    for entry in arrivals:
        if entry.series == REQUEST:
            entry.path.unlink()
        else:
            entry.path.replace(folder / entry.path.name)
    sync_folder(folder)
    for maybe_empty in (spool.inbox / key, folder):
        with suppress(OSError):  # if more has come meanwhile, it gets a job of its own
            maybe_empty.rmdir()
