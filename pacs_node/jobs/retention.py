"""Removing what is no longer needed. A report that waits for a destination is never removed."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import delete, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from monai_bundle.interface import StudyResult

from ..database.results import Blobs, load_result, load_series, lost_series, save_result, save_series
from ..database.store import Store, keyed_hash
from ..database.tables import Delivery, Forgotten, Report, Study
from ..errors import DamagedError
from ..settings import Retention
from ..spool.layout import remove

logger = logging.getLogger(__name__)
DAY_SECONDS = 86_400


def purge(store: Store, now: float) -> None:
    """Apply the retention times. A study that cannot be read is marked as damaged, and holds up no other."""
    retention, keys = store.settings.retention, _candidates(store, now)
    for key in keys:
        try:
            _purge_study(store, key, now)
        except (OSError, SQLAlchemyError):
            raise
        except Exception:
            logger.exception("Study %s could not be purged.", key)
            store.mark_damaged(key)
    if keys:
        store.scrub()
    for path in store.spool.audit_folder.iterdir():
        with suppress(FileNotFoundError):
            if now - path.stat().st_mtime > retention.audit_days * DAY_SECONDS:
                path.unlink()


def _candidates(store: Store, now: float) -> Sequence[str]:
    """The closed studies of which something may be due."""
    retention = store.settings.retention

    def before(*days: float) -> float:
        return now - min(days) * DAY_SECONDS

    has_report, was_delivered = Study.reports.any(), Report.deliveries.any(Delivery.state == "delivered")
    images_due = ~Study.images_purged & (
        (Study.closed_at <= before(retention.images_days))
        | (~has_report & (Study.closed_at <= before(retention.out_of_scope_days)))
        | (Study.quarantined & (Study.closed_at <= before(retention.set_aside_days)))
    )
    aged = Report.created_at <= before(retention.reports_days)
    is_replaced = Report.deliveries.any(Delivery.state == "superseded") | Report.wrong_identity
    report_due = ~Report.purged & (
        (aged & (was_delivered | is_replaced)) | (Report.kept_since <= before(retention.kept_days))
    )
    due = images_due | Study.reports.any(report_due) | (Study.closed_at <= before(retention.records_days))
    with store.reading() as session:
        return session.scalars(select(Study.key).where(Study.closed_at.is_not(None), due)).all()


def _purge_study(store: Store, key: str, now: float) -> None:
    spool, retention, blobs = store.spool, store.settings.retention, Blobs(store.spool, key)
    with store.writing(key) as session:
        study = session.get(Study, key)
        if study is None or study.closed_at is None or spool.is_open(key):
            return
        age_days = (now - study.closed_at) / DAY_SECONDS
        images_days = retention.images_days if study.reports else retention.out_of_scope_days
        drops_images = not study.images_purged and age_days >= (
            retention.set_aside_days if study.quarantined else images_days
        )
        if drops_images:
            spool.discard(spool.images / key)
            study.images_purged = True
        for report in study.reports:
            if not report.purged and _has_expired(report, retention, now):
                remove(spool.report_folder(key, report.revision))
                report.purged = True
        nothing_left = study.images_purged and all(report.purged for report in study.reports)
        if nothing_left and age_days >= retention.records_days:
            _erase(store, session, key, note=study.verdict != "no_tumor_detected" and not study.out_of_scope)
            return
        if nothing_left:
            remove(spool.reports / key)
            study.patient_name = study.patient_id = study.accession_number = study.study_date = None
        if not (drops_images or nothing_left):
            return
        counted = [load_series(row, blobs) or lost_series(key) for row in study.series if row.counted]
        save_series(study, [series.without_images() for series in counted], (), blobs, archived=set())
        try:
            save_result(study, _without_pictures(load_result(study, blobs), keep_text=not nothing_left), blobs)
        except DamagedError as error:
            logger.error("%s", error)
            study.damaged, study.result, study.findings = True, "", []
    with store.writing(key):
        if not spool.is_open(key):
            blobs.remove_others()


def _has_expired(report: Report, retention: Retention, now: float) -> bool:
    states = {delivery.state for delivery in report.deliveries}
    if "pending" in states:
        return False
    if "held" in states or (not states and not report.wrong_identity):
        return now - report.kept_since >= retention.kept_days * DAY_SECONDS
    settled_at = max([report.created_at, *(delivery.delivered_at or 0 for delivery in report.deliveries)])
    return now - settled_at >= retention.reports_days * DAY_SECONDS


def _without_pictures(result: StudyResult, keep_text: bool) -> StudyResult:
    values = result.model_dump()
    for finding in (*values["findings"], *values["other_areas"]):
        finding["picture"] = None
    for use in () if keep_text else values["series"]:
        use["description"] = ""
    return StudyResult.model_validate(values)


def forget(store: Store, key: str) -> None:
    """Erase a study: its images, results, reports and record. The audit trail keeps its UIDs."""
    with store.writing(key) as session:  # committed first, as files that a crash leaves must get no negative
        session.merge(Forgotten(digest=keyed_hash(session, key)))
    with store.writing(key) as session:
        store.spool.discard(store.spool.inbox / key)
        _erase(store, session, key, note=True)
    store.scrub()


def _erase(store: Store, session: Session, key: str, note: bool) -> None:
    """With ``note``, later images of the study get no negative, as what was found in it is no longer known."""
    spool = store.spool
    if note:
        session.merge(Forgotten(digest=keyed_hash(session, key)))
    for folder in (spool.images, spool.masks, spool.reports, spool.root / "damaged"):
        spool.discard(folder / key)
    session.execute(delete(Study).where(Study.key == key))
