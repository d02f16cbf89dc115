"""Closing a study: whether it gets a new report, and who gets that."""

import logging
import shutil
import time

from pydicom import Dataset

from ..analyze.results import StudyResult
from ..deliver import outbox
from ..digests import digest
from ..report.header import Header
from ..report.objects import build_objects, encode
from ..report.wording import HEADLINES
from ..settings import Settings
from ..spool.layout import Spool
from ..spool.records import Record, Report
from ..spool.senders import routes

logger = logging.getLogger(__name__)


def issue_report(
    spool: Spool, settings: Settings, record: Record, result: StudyResult, front: Dataset, forced: bool
) -> None:
    """Write the report, then its tickets, then the record. Until the record is written, nothing can be sent."""
    outcome, last = result.outcome, record.reports[-1] if record.reports else None
    if last is None and outcome.out_of_scope and not forced:
        spool.write_record(record)
        logger.info("Study %s is out of scope, and gets no report. %s", record.key, outcome.reason)
        return
    changed = forced or last is None or (last.signature, last.identity) != (outcome.signature, result.identity)
    if changed:
        _retire_reports(record, result.identity)
        record.reports.append(_write_report(spool, settings, record, result, front))
    report = record.reports[-1]
    served = {delivery.destination for delivery in report.deliveries}
    if not report.purged:
        for name in outbox.wanted_by(record, routes(settings, record.senders)):
            if name not in served:
                outbox.queue(spool, record, name)
    spool.write_record(record)
    if not changed:
        logger.info("Study %s: the result is unchanged, so there is no further report.", record.key)
        return
    where = ", ".join(delivery.destination for delivery in report.deliveries)
    fate = f"goes to {where}" if where else f"is kept in {spool.report_folder(record.key, report.revision)}"
    logger.info("Study %s: %s. Report %d %s.", record.key, HEADLINES[outcome.verdict], report.revision, fate)


def _retire_reports(record: Record, identity: str) -> None:
    """An outdated report must not arrive after its successor, and one for the wrong patient not at all."""
    for report in record.reports:
        newly_wrong = report.identity != identity and not report.wrong_identity
        report.wrong_identity |= newly_wrong
        for delivery in report.deliveries:
            if delivery.state == "pending":
                delivery.state = "held" if report.wrong_identity else "superseded"
            if newly_wrong and delivery.attempts:
                logger.error(
                    "Study %s came again under another patient identity. Report %d (%s) may be filed under the old one "
                    "at %s: check it, and remove it there.",
                    *(record.key, report.revision, report.sop_instance_uid, delivery.destination),
                )


def _write_report(spool: Spool, settings: Settings, record: Record, result: StudyResult, front: Dataset) -> Report:
    revision = len(record.reports) + 1
    last = record.reports[-1] if record.reports else None
    header = Header(
        result.outcome,
        front,
        digest(record.key, result.digest, result.identity),
        revision,
        predecessor=last if last and not last.wrong_identity else None,
    )
    segmentation = any("segmentation" in destination.outputs for destination in settings.destinations)
    objects = build_objects(header, result.evidence, segmentation)
    folder = spool.report_folder(record.key, revision)
    shutil.rmtree(folder, ignore_errors=True)  # left by an attempt that was cut short
    for name, dataset in objects.items():
        spool.write(folder / name, encode(dataset))
    return Report(
        revision=revision,
        created_at=time.time(),
        verdict=result.outcome.verdict,
        signature=result.outcome.signature,
        identity=result.identity,
        series_uid=objects["sr.dcm"].SeriesInstanceUID,
        sop_instance_uid=objects["sr.dcm"].SOPInstanceUID,
    )
