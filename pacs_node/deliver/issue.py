"""Closing a study: whether it gets a new report, and who gets that."""

import logging
import time

from pydicom import Dataset
from sqlalchemy.orm import Session

from monai_bundle.interface import StudyResult, read_header

from ..database.store import Store
from ..database.tables import Report, Study
from ..report.header import Header, Predecessor
from ..report.objects import build_objects, encode
from ..report.wording import HEADLINES
from ..spool.layout import remove
from . import outbox

logger = logging.getLogger(__name__)


def issue_report(
    store: Store, session: Session, study: Study, result: StudyResult, source: Dataset | None, forced: bool
) -> None:
    """Write a report if the result has changed, and queue it. Nothing can be sent until the session is committed."""
    last = study.reports[-1] if study.reports else None
    source = source or _header_of_report(store, last, result)
    is_current = bool(last and last.signature == result.signature and last.is_filed_as(result.patient))
    if result.out_of_scope and (is_current or not study.informed):
        _retire_reports(study, result)
        logger.info("Study %s is out of scope, and gets no report. %s", study.key, result.reason)
        return
    if is_current and not (forced and source):
        outbox.queue_where_wanted(store, session, study)
        logger.info("Study %s: the result is unchanged, so there is no further report.", study.key)
        return
    waiting_since = {one.destination: one.queued_at for one in study.deliveries if one.state == "pending"}
    _retire_reports(study, result)
    if source is None:
        logger.warning("Study %s gets no report, as none of its images is at hand. %s", study.key, result.reason)
        return
    report = _write_report(store, study, result, source)
    study.reports.append(report)
    outbox.queue_where_wanted(store, session, study, waiting_since)
    where = ", ".join(delivery.destination for delivery in report.deliveries)
    fate = f"goes to {where}" if where else f"is kept in {store.spool.report_folder(study.key, report.revision)}"
    logger.info("Study %s: %s. Report %d %s.", study.key, HEADLINES[result.verdict], report.revision, fate)


def _header_of_report(store: Store, report: Report | None, result: StudyResult) -> Dataset | None:
    """Once the images are gone, the last report still tells how the patient is filed."""
    if not report or not report.is_filed_as(result.patient):
        return None
    path = store.spool.report_folder(report.study_key, report.revision) / "sr.dcm"
    return read_header(path) if path.exists() else None


def _retire_reports(study: Study, result: StudyResult) -> None:
    """An outdated report must not arrive after its successor, and one for the wrong patient not at all."""
    for report in study.reports:
        newly_wrong = bool(result.patient and not report.wrong_identity and not report.is_filed_as(result.patient))
        report.wrong_identity = report.wrong_identity or newly_wrong
        for delivery in report.deliveries:
            if delivery.state == "pending":
                delivery.state = "held" if report.wrong_identity else "superseded"
            if newly_wrong and delivery.attempts:
                logger.error(
                    "Study %s came again under another patient identity. Report %d (%s) may be filed under the old one "
                    "at %s: check it, and remove it there.",
                    *(study.key, report.revision, report.sop_instance_uid, delivery.destination),
                )


def _write_report(store: Store, study: Study, result: StudyResult, source: Dataset) -> Report:
    assert result.patient
    revision = len(study.reports) + 1
    last = study.reports[-1] if study.reports else None
    predecessor = None
    if last and not last.wrong_identity:
        predecessor = Predecessor(last.revision, last.series_uid, last.sop_instance_uid)
    objects = build_objects(
        Header(result, source, revision, predecessor),
        segmentation=any("segmentation" in destination.outputs for destination in store.settings.destinations),
        withdrawal=any(report.verdict == "tumor_suspected" and not report.wrong_identity for report in study.reports),
    )
    folder = store.spool.report_folder(study.key, revision)
    remove(folder)  # left by an attempt that was cut short
    for name, dataset in objects.items():
        store.spool.write(folder / name, encode(dataset))
    return Report(
        revision=revision,
        created_at=time.time(),
        kept_since=time.time(),
        verdict=result.verdict,
        signature=result.signature,
        patient=result.patient.model_dump_json(),
        series_uid=str(objects["sr.dcm"].SeriesInstanceUID),
        sop_instance_uid=str(objects["sr.dcm"].SOPInstanceUID),
    )
