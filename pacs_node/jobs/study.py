"""The job that takes a study as far as it can go: analyze what has come, and close it once it is quiet."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset
from sqlalchemy import delete
from sqlalchemy.orm import Session

from monai_bundle.interface import (
    Analysis,
    Refusal,
    SeriesFiles,
    SeriesResult,
    StudyContext,
    StudyFiles,
    StudyResult,
    analyze_study,
    digest,
    read_header,
    study_uid,
    text,
)

from ..analyze.process import AnalysisProcess
from ..database.results import Blobs, load_series, lost_series, save_result, save_series
from ..database.store import Store, keyed_hash
from ..database.tables import Forgotten, Study
from ..deliver.issue import issue_report
from ..report.wording import HEADLINES
from ..spool.entries import AGAIN, PULL, PULL_AND_SEND, REFUSALS, Entry, list_entries, listing_digest
from ..spool.senders import quiet_seconds

logger = logging.getLogger(__name__)
ERASED = "earlier images of this study were erased from the node"
MAX_LABEL_CHARACTERS = 200


@dataclass(frozen=True)
class Earlier:
    """What is stored of a study before a job."""

    study_uid: str
    requests_served: set[str]
    refusals: list[str]
    was_erased: bool
    purged: list[SeriesResult]
    cached: list[SeriesResult]
    archived: set[str]
    """The digests of the series whose images have left the inbox."""


class CachingAnalyzer:
    """Examines only the series whose files or bundle have changed."""

    def __init__(self, process: AnalysisProcess, cached: Sequence[SeriesResult]) -> None:
        self.process, self.cached = process, {result.digest: result for result in cached}
        self.examined: list[SeriesResult] = []

    def examine(self, files: SeriesFiles) -> SeriesResult:
        result = self.cached.get(files.result_digest(self.process.bundle)) or self.process.examine(files)
        self.examined.append(result)
        return result

    def conclude(self, series: Sequence[SeriesResult], context: StudyContext) -> StudyResult:
        return self.process.conclude(series, context)


def advance(store: Store, process: AnalysisProcess, key: str, quiet_listing: str | None) -> None:
    """``quiet_listing`` is the digest of the inbox that has been quiet for long enough. If that still holds, close.

    Safe to repeat, and to interrupt anywhere: images leave the inbox only after their result is committed.
    """
    spool, started = store.spool, time.monotonic()
    archived, arrivals = list_entries(spool.images / key), list_entries(spool.inbox / key)
    if not arrivals:
        with store.writing(key):
            spool.archive(key, ())
        return
    blobs = Blobs(spool, key)
    earlier = _read_earlier(store, key, blobs, has_archive=bool(archived))
    requests = {
        one.digest: one.sender for one in arrivals if one.is_request and one.digest not in earlier.requests_served
    }
    again = AGAIN in requests.values()
    images = [*_in_order(archived), *_in_order(arrivals)]
    refusals = _refusals(earlier.refusals, arrivals)
    analyzer = CachingAnalyzer(process, [] if again else earlier.cached)
    analysis = analyze_study(
        StudyFiles(study_uid(read_header(images[-1].path)) if images else earlier.study_uid, _series_files(images)),
        analyzer,
        store.settings.min_age_years,
        earlier.purged,
        refused={Refusal(series, sop): REFUSALS[cause] for series, sop, cause in map(str.split, refusals)},
        missing=[ERASED] if earlier.was_erased and not again else [],
    )
    source = read_header(analysis.header_file) if analysis.header_file else None

    with store.writing(key) as session:
        now_listed = list_entries(spool.inbox / key)
        if not set(arrivals) <= set(now_listed) or set(archived) != set(list_entries(spool.images / key)):
            return  # erased or purged meanwhile
        closing = quiet_listing == listing_digest(now_listed) == listing_digest(arrivals)
        study = _updated(session, key, analysis, source, images, arrivals)
        study.analysis_seconds += time.monotonic() - started
        study.closed_at = time.time() if closing else None
        moved = {result.digest for result in analyzer.examined} if closing else earlier.archived
        others = [result for result in analyzer.examined if not any(result is one for one in analysis.series)]
        save_series(study, analysis.series, others, blobs, moved)
        save_result(study, analysis.result, blobs)
        if closing:
            again = again and not requests.keys() <= study.requests_served.keys()
            study.requests_served, study.refusals = study.requests_served | requests, refusals
            if again:
                session.execute(delete(Forgotten).where(Forgotten.digest == keyed_hash(session, key)))
            issue_report(store, session, study, analysis.result, source, forced=again)
        study.refresh_state()
    if not closing:
        logger.info(
            "Study %s so far: %s. It closes and is reported once no image has come for %g s.",
            *(key, HEADLINES[analysis.result.verdict], quiet_seconds(store.settings, arrivals)),
        )
        return
    with store.writing(key):
        if set(arrivals) <= set(list_entries(spool.inbox / key)):
            blobs.remove_others()
            spool.archive(key, arrivals)


def _read_earlier(store: Store, key: str, blobs: Blobs, has_archive: bool) -> Earlier:
    with store.reading() as session:
        was_erased = session.get(Forgotten, keyed_hash(session, key)) is not None
        study = session.get(Study, key)
        if study is None:
            return Earlier("", set(), [], was_erased, [], [], set())
        rows = [(row, load_series(row, blobs)) for row in study.series]
        # A purge removes the images first, so it may have been cut short before it could note that.
        gone = [result for row, result in rows if row.counted and (row.purged or (row.archived and not has_archive))]
        return Earlier(
            study_uid=study.study_uid,
            requests_served=set(study.requests_served),
            refusals=study.refusals,
            was_erased=was_erased,
            purged=[result.without_images() if result else lost_series(key) for result in gone],
            cached=[result for _, result in rows if result and not result.purged],
            archived={result.digest for row, result in rows if result and row.archived},
        )


def _in_order(entries: Sequence[Entry]) -> list[Entry]:
    return sorted((entry for entry in entries if entry.is_image), key=lambda entry: (entry.arrived_ns, entry.path.name))


def _series_files(images: Sequence[Entry]) -> tuple[SeriesFiles, ...]:
    """The same bytes twice are one file, as late as its last arrival. A series is as late as its last file."""
    by_series: dict[str, dict[str, Path]] = defaultdict(dict)
    for entry in images:
        files = by_series[entry.series] = by_series.pop(entry.series, {})
        files.pop(entry.digest, None)
        files[entry.digest] = entry.path
    return tuple(
        SeriesFiles(frozenset([key]), tuple(files.values()), digest(*files)) for key, files in by_series.items()
    )


def _refusals(stored: Sequence[str], arrivals: Sequence[Entry]) -> list[str]:
    """A pull notes that the study is incomplete as it starts. Its request at the end takes that back."""
    noted = {*stored, *(f"{entry.series} {entry.digest} {entry.suffix}" for entry in arrivals if entry.is_refusal)}
    is_fetched = any(entry.is_request and entry.sender in (PULL, PULL_AND_SEND) for entry in arrivals)
    return sorted(refusal for refusal in noted if not (is_fetched and refusal.endswith(" pull")))


def _updated(
    session: Session,
    key: str,
    analysis: Analysis,
    source: Dataset | None,
    images: Sequence[Entry],
    arrivals: Sequence[Entry],
) -> Study:
    times = [entry.arrived_ns / 1e9 for entry in (*images[:1], *images[-1:])]
    study = session.get(Study, key)
    if study is None:
        first_at = times[0] if times else time.time()
        session.add(study := Study(key=key, first_image_at=first_at, last_image_at=first_at))
        session.flush()
    if images:
        study.last_image_at, study.images_purged = times[-1], False
        study.images = len({entry.digest for entry in images})
    study.senders = sorted({*study.senders, *(entry.sender for entry in arrivals)} - {AGAIN})
    study.quarantined, study.damaged = any(series.quarantined for series in analysis.series), False
    if source:  # a stray object of someone else gives none
        study.patient_name, study.patient_id, study.accession_number, study.study_date = (
            text(source, keyword).replace("\0", "")[:MAX_LABEL_CHARACTERS]
            for keyword in ("PatientName", "PatientID", "AccessionNumber", "StudyDate")
        )
    return study
