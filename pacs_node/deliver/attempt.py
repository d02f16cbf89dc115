"""One attempt at one delivery."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

import pydicom
from pydicom.dataelem import RawDataElement
from sqlalchemy import select

from ..database.overview import GONE
from ..database.store import Store
from ..database.tables import Attempt, Delivery, Report
from ..errors import DamagedError, PeerError
from ..logs import describe
from ..report.simpler import SR_CLASSES, convert
from ..settings import Deliveries, Destination
from . import dicomweb, dimse
from .outbox import may_leave

logger = logging.getLogger(__name__)


class HeldBackError(Exception):
    """The study was reopened, or the report replaced, while it was being sent."""


def transport(destination: Destination) -> ModuleType:
    """The module with ``echo`` and ``store`` for a destination."""
    return dicomweb if destination.url else dimse


def retry_seconds(timing: Deliveries, failures: int) -> float:
    """The wait before the next attempt."""
    if not failures:
        return 0
    return min(timing.first_retry_seconds * 2 ** min(failures - 1, 30), timing.longest_retry_seconds)


def attempt(store: Store, delivery_id: int) -> None:
    """No lock is held while sending, so a PACS that hangs holds up nothing else."""
    with store.reading() as session:
        key = session.scalar(select(Report.study_key).join(Report.deliveries).where(Delivery.id == delivery_id))
    if key is None:
        return
    with store.writing(key) as session:
        delivery = session.get(Delivery, delivery_id)
        if delivery is None or not may_leave(store, delivery):
            return
        delivery.attempts += 1  # noted first, because the objects may arrive even if this process dies
        session.add(record := Attempt(delivery_id=delivery_id, started_at=time.time()))
        revision, study_uid = delivery.report.revision, delivery.report.study.study_uid

    def gate() -> None:
        is_open = store.spool.is_open(key)  # asked before the database too, as a closing may end in between
        with store.reading() as session:
            current = session.get(Delivery, delivery_id)
            if is_open or current is None or not may_leave(store, current):
                raise HeldBackError

    stored, error = _send(store, store.spool.report_folder(key, revision), delivery, gate)
    _note(store, key, delivery_id, record.id, stored, error)
    if stored:
        store.spool.audit("sent", study=key, study_uid=study_uid, to=delivery.destination, sop_instance_uids=stored)


def _send(
    store: Store, folder: Path, delivery: Delivery, gate: Callable[[], None]
) -> tuple[list[str], Exception | None]:
    destination = store.settings.destination(delivery.destination)
    if destination is None:
        return [], PeerError(GONE)
    stored: list[str] = []
    try:
        objects = [one for one in _outputs(folder, destination) if one.SOPInstanceUID not in delivery.stored_uids]
        for uid in transport(destination).store(store.settings, destination, objects, gate) if objects else ():
            stored.append(str(uid))
    except Exception as error:  # whatever went wrong, the report stays and is tried again
        return stored, error
    return stored, None


def _outputs(folder: Path, destination: Destination) -> list[pydicom.Dataset]:
    """The objects that a destination takes. If it takes none of these, it is still told that a finding is withdrawn."""
    report = _read(folder / "sr.dcm", "ContentSequence")
    objects: list[pydicom.Dataset] = []
    for output in destination.outputs:
        if output in SR_CLASSES:
            objects.append(convert(report, output))
        elif output == "sr":
            objects.append(report)
        else:
            objects += [_read(path, "PixelData") for path in sorted(folder.glob(f"{output}-*.dcm"))]
    withdrawal = folder / "withdrawal.dcm"
    if objects or not withdrawal.exists():
        return objects
    return [_read(withdrawal, "PixelData") if "key_image" in destination.outputs else report]


def _read(path: Path, last_keyword: str) -> pydicom.Dataset:
    try:
        dataset = pydicom.dcmread(path)
        last = dataset.get_item(last_keyword)
        if last is None or (isinstance(last, RawDataElement) and len(last.value or b"") != last.length):
            raise EOFError
    except Exception as error:  # pydicom has no one type for a broken file
        if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
            raise
        raise DamagedError("the report's files are damaged: analyze the study again") from None
    return dataset


def _note(
    store: Store, key: str, delivery_id: int, attempt_id: int, stored: Sequence[str], error: Exception | None
) -> None:
    with store.writing(key) as session:
        delivery, record = session.get(Delivery, delivery_id), session.get(Attempt, attempt_id)
        if delivery is None or record is None:  # erased meanwhile
            return
        record.ended_at, record.error = time.time(), _explain(error)
        delivery.stored_uids, delivery.error = [*delivery.stored_uids, *stored], record.error
        if error is None:
            delivery.state, delivery.delivered_at = "delivered", time.time()
        elif not isinstance(error, HeldBackError):
            delivery.failures += 1
        study, revision = delivery.report.study, delivery.report.revision
        study.damaged = study.damaged or isinstance(error, DamagedError)
        study.refresh_state()
    if error is None:
        logger.info("Study %s: report %d delivered to %s.", key, revision, delivery.destination)
    elif delivery.state == "pending" and not isinstance(error, HeldBackError):
        seconds = retry_seconds(store.settings.delivery, delivery.failures)
        logger.warning(
            "Study %s: not delivered to %s: %s. Next try in %g s.", key, delivery.destination, delivery.error, seconds
        )


def _explain(error: Exception | None) -> str | None:
    if error is None:
        return None
    if isinstance(error, HeldBackError):
        return "held back, as more of the study has come"
    return str(error) if isinstance(error, PeerError | DamagedError) else describe(error)
