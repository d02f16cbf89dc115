"""The state of the whole spool, for ``status``, the console, the metrics and the health check."""

import os
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from ..settings import Settings, Verdict
from .layout import Spool, list_entries, list_names, list_studies
from .records import Delivery, Label, Record, State
from .senders import is_backlog, quiet_seconds


@dataclass(frozen=True)
class Row:
    key: str
    state: State
    last_image_at: float
    verdict: Verdict | None = None
    score: float | None = None
    label: Label | None = None
    note: str = ""

    @property
    def received(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(self.last_image_at))


def _row(record: Record) -> Row:
    errors = [f"{d.destination}: {d.error}" for d in record.deliveries if d.state == "pending" and d.error]
    if record.state == "attention":
        errors.insert(0, "an earlier report was made under another patient identity")
    outcome = record.outcome
    return Row(
        record.key, record.state, record.last_image_at, outcome.verdict, outcome.score, record.label, "; ".join(errors)
    )


class Overview:
    """Reads a record again only when its file has changed."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self._rows: dict[str, tuple[tuple[int, int], Row]] = {}
        self._lock = threading.Lock()

    def rows(self) -> list[Row]:
        with self._lock:
            known, self._rows = self._rows, {}
            for key in list_studies(self.spool.records):
                with suppress(FileNotFoundError):
                    stat = os.stat(os.path.join(self.spool.records, key))
                    if key in known and known[key][0] == (stat.st_ino, stat.st_mtime_ns):
                        self._rows[key] = known[key]
                    elif record := self.spool.read_record(key):
                        self._rows[key] = (stat.st_ino, stat.st_mtime_ns), _row(record)
            rows = {key: row for key, (_, row) in self._rows.items()}
        for key in list_studies(self.spool.inbox):
            row = rows.get(key) or Row(key, "receiving", time.time())
            rows[key] = row if row.state == "attention" else replace(row, state="receiving")
        return list(rows.values())


def pending_deliveries(spool: Spool) -> list[Delivery]:
    records = map(spool.read_record, {name.partition("-")[0] for name in list_names(spool.outbox)})
    return [delivery for record in records if record for delivery in record.deliveries if delivery.state == "pending"]


def problems(spool: Spool, settings: Settings) -> list[str]:
    """What makes the node unhealthy, with no patient data."""
    found, limit_seconds = [], settings.delivery.overdue_seconds
    if not spool.ready_workers():
        found.append("no worker is ready")
    if late := sum(time.time() - delivery.queued_at > limit_seconds for delivery in pending_deliveries(spool)):
        found.append(f"{late} report(s) undelivered for over {limit_seconds:g} s")
    if stuck := sum(_is_stuck(spool, settings, key) for key in list_studies(spool.inbox)):
        found.append(f"{stuck} study(ies) not closed {limit_seconds:g} s after their quiet time")
    if shutil.disk_usage(spool.root).free < settings.limits.min_free_mb << 20:
        found.append("the disk is nearly full, so images are refused")
    return found


def _is_stuck(spool: Spool, settings: Settings, key: str) -> bool:
    try:
        late_seconds = time.time() - (spool.inbox / key).stat().st_mtime - settings.delivery.overdue_seconds
    except FileNotFoundError:
        return False
    entries = list_entries(spool.inbox / key) if late_seconds > 0 else []
    return not is_backlog(entries) and late_seconds > quiet_seconds(settings, entries)
