"""Queueing deliveries. The record says what is pending; a ticket in the outbox says when to try."""

import os
import time
from collections.abc import Iterable

from ..errors import UserError
from ..settings import Destination, Settings
from ..spool.layout import Spool
from ..spool.records import Delivery, Record
from ..spool.senders import ANYONE, PULL, routes


def wanted_by(record: Record, destinations: Iterable[Destination]) -> list[str]:
    """Whoever got an earlier report gets the one that replaces it, whatever the verdict."""
    informed = {d.destination for report in record.reports[:-1] for d in report.deliveries if d.attempts}
    return [d.name for d in destinations if record.reports[-1].verdict in d.verdicts or d.name in informed]


def queue(spool: Spool, record: Record, destination: str) -> None:
    """Add a delivery of the current report. The caller holds the record's lock, and writes the record afterward."""
    report = record.reports[-1]
    report.deliveries = [delivery for delivery in report.deliveries if delivery.destination != destination]
    report.deliveries.append(Delivery(destination=destination, queued_at=time.time()))
    spool.write(spool.ticket(record.key, destination), b"")


def postpone(spool: Spool, key: str, destination: str, seconds: float) -> None:
    due = time.time() + seconds
    os.utime(spool.ticket(key, destination), (due, due))


def resend(spool: Spool, settings: Settings, key: str, to: str | None = None) -> list[str]:
    """Send the current report's bytes again, to one destination or to all that today's settings give it."""
    if to and not settings.destination(to):
        raise UserError(f"There is no destination named '{to}' in the settings.")
    with spool.recording(key):
        record = spool.read_record(key)
        if not record or not record.reports:
            raise UserError("The study has no report.")
        if record.reports[-1].purged:
            raise UserError("The report is past its retention time. Send the study again, then analyze it again.")
        senders = [ANYONE if sender == PULL else sender for sender in record.senders]
        names = [to] if to else wanted_by(record, routes(settings, senders))
        if not names:
            raise UserError("No destination in the settings takes this report.")
        for delivery in record.deliveries:
            if delivery.state == "pending" and not settings.destination(delivery.destination):
                delivery.state = "superseded"
        for name in names:
            queue(spool, record, name)
        spool.write_record(record)
    return names
