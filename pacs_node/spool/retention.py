"""Removing what is no longer needed. An undelivered result is never removed."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from ..analyze.study import merge_purged
from ..settings import Retention
from .layout import Spool, list_names, list_studies
from .records import Record

DAY_SECONDS = 86_400
STARTUP_GRACE_SECONDS = 60


def purge(spool: Spool, retention: Retention, now: float) -> None:
    old_records = [
        key for key in list_studies(spool.records) if _age_days(spool.records / key, now) >= retention.records_days
    ]
    for key in {*list_studies(spool.images), *list_studies(spool.reports), *old_records}:
        with spool.working_on(key), spool.recording(key):
            record = spool.read_record(key)
            if record and record.closed_at is not None and not (spool.inbox / key).exists():
                _purge_study(spool, record, retention, (now - record.closed_at) / DAY_SECONDS, now)
    for path in spool.audit_folder.iterdir():
        if _age_days(path, now) > retention.audit_days:
            path.unlink(missing_ok=True)


def _purge_study(spool: Spool, record: Record, retention: Retention, age_days: float, now: float) -> None:
    before = record.model_copy(deep=True)
    images_days = retention.images_days if record.reports else retention.out_of_scope_days
    if age_days >= (retention.set_aside_days if record.set_aside else images_days):
        if not record.images_purged:
            counted = merge_purged(spool.read_series(record.key))
            spool.write_series(record.key, [series.without_images() for series in counted])
        record.images_purged = True
    for report in record.reports:
        waiting = report.is_undelivered and (report is record.reports[-1] or bool(report.deliveries))
        settled_at = max([report.created_at, *(delivery.delivered_at or 0 for delivery in report.deliveries)])
        report.purged |= not waiting and now - settled_at >= retention.reports_days * DAY_SECONDS
    nothing_left = record.images_purged and all(report.purged for report in record.reports)
    if nothing_left:
        uses = tuple(use.model_copy(update={"description": ""}) for use in record.outcome.series)
        record.label, record.outcome = None, record.outcome.model_copy(update={"series": uses})
    # The record changes first. A crash then leaves files, which the next purge finds.
    if record != before:
        spool.write_record(record)
    if record.images_purged:
        _remove(spool.images / record.key)
    for report in record.reports:
        if report.purged:
            _remove(spool.report_folder(record.key, report.revision))
    with suppress(OSError):
        (spool.reports / record.key).rmdir()
    if nothing_left and age_days >= retention.records_days:
        _erase(spool, record.key)


def forget(spool: Spool, key: str) -> None:
    """Erase a study: its images, results, reports and record. The audit trail keeps its UIDs."""
    with spool.working_on(key), spool.recording(key):
        _erase(spool, key)


def _erase(spool: Spool, key: str) -> None:
    for folder in (spool.inbox, spool.images, spool.reports):
        _remove(folder / key)
    for path in (*spool.outbox.glob(f"{key}-*"), spool.series / key, spool.record_path(key)):
        path.unlink(missing_ok=True)


def sweep_dead_processes(spool: Spool) -> None:
    """Remove the half-written files and the locks of processes that are gone."""
    for folder in (spool.scratch, spool.processes):
        for name in list_names(folder):
            settled = _age_days(folder / name, time.time()) * DAY_SECONDS > STARTUP_GRACE_SECONDS
            owner = name.partition("-")[0]
            if not spool.is_alive(owner) and (
                settled or (folder == spool.scratch and (spool.processes / owner).exists())
            ):
                (folder / name).unlink(missing_ok=True)


def _age_days(path: Path, now: float) -> float:
    try:
        return (now - path.stat().st_mtime) / DAY_SECONDS
    except FileNotFoundError:
        return 0


def _remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
