"""One attempt at one delivery."""

import logging
import time
from pathlib import Path
from types import ModuleType

import pydicom

from ..logs import describe
from ..report.simpler import SR_CLASSES, convert
from ..settings import Destination, Settings
from ..spool.layout import Spool
from ..spool.records import Delivery, Record
from . import dicomweb, dimse
from .outbox import postpone

logger = logging.getLogger(__name__)


def transport(destination: Destination) -> ModuleType:
    return dicomweb if destination.url else dimse


def attempt(spool: Spool, settings: Settings, ticket_name: str) -> None:
    """No lock is held while sending, so a PACS that hangs holds up nothing else."""
    key, ticket = ticket_name.partition("-")[0], spool.outbox / ticket_name
    with spool.recording(key):
        record = spool.read_record(key)
        pending = [d for d in (record.deliveries if record else ()) if d.state == "pending"]
        delivery = next((d for d in pending if spool.ticket(key, d.destination) == ticket), None)
        if not record or not delivery:
            ticket.unlink(missing_ok=True)
            return
        delivery.attempts += 1  # noted first, because the objects may arrive even if this process dies
        spool.write_record(record)
    revision = record.reports[-1].revision
    stored, error = _send(settings, spool.report_folder(key, revision), delivery)
    if stored:
        spool.audit(
            "sent", study=key, study_uid=record.outcome.study_uid, to=delivery.destination, sop_instance_uids=stored
        )
    with spool.recording(key):
        if record := spool.read_record(key):
            _note(spool, settings, record, revision, delivery, stored, error)


def _send(settings: Settings, folder: Path, delivery: Delivery) -> tuple[list[str], str | None]:
    destination = settings.destination(delivery.destination)
    if destination is None:
        return [], "it is no longer in the settings: add it again, or use 'pacs-node resend'"
    stored: list[str] = []
    try:
        objects = [
            dataset for dataset in _outputs(folder, destination) if dataset.SOPInstanceUID not in delivery.stored_uids
        ]
        for uid in transport(destination).store(settings, destination, objects) if objects else ():
            stored.append(str(uid))
    except Exception as error:  # whatever went wrong, the report stays and is tried again
        return stored, str(error) if isinstance(error, dimse.PeerError) else describe(error)
    return stored, None


def _outputs(folder: Path, destination: Destination) -> list[pydicom.Dataset]:
    report = pydicom.dcmread(folder / "sr.dcm")
    objects: list[pydicom.Dataset] = []
    for output in destination.outputs:
        if output in SR_CLASSES:
            objects.append(convert(report, output))
        else:
            objects += map(pydicom.dcmread, sorted(folder.glob(f"{output}*.dcm")))
    return objects


def _note(
    spool: Spool,
    settings: Settings,
    record: Record,
    revision: int,
    tried: Delivery,
    stored: list[str],
    error: str | None,
) -> None:
    deliveries = [
        delivery for report in record.reports if report.revision == revision for delivery in report.deliveries
    ]
    delivery = next(
        (d for d in deliveries if (d.destination, d.queued_at) == (tried.destination, tried.queued_at)), None
    )
    if delivery is None:  # queued anew meanwhile
        return
    current = delivery.state == "pending"
    delivery.stored_uids += stored
    delivery.error = error
    if error is None:
        delivery.state, delivery.delivered_at = "delivered", time.time()
    spool.write_record(record)
    if error is None:
        logger.info("Study %s: report %d delivered to %s.", record.key, revision, delivery.destination)
        if current:
            spool.ticket(record.key, delivery.destination).unlink(missing_ok=True)
    elif current:
        timing = settings.delivery
        seconds = min(timing.first_retry_seconds * 2 ** min(delivery.attempts - 1, 30), timing.longest_retry_seconds)
        postpone(spool, record.key, delivery.destination, seconds)
        logger.warning(
            "Study %s: not delivered to %s: %s. Next try in %g s.", record.key, delivery.destination, error, seconds
        )
