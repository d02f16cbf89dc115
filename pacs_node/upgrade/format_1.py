"""Migrating a data directory of format 1, whose records were JSON files. Images, reports and audit stay as they are.

The new format is declared first, which keeps earlier releases out. The old files are deleted last, ``records`` after
all others, and a study that the database has is never imported again. So a migration that is killed just runs again.
"""

import fcntl
import json
import logging
import time
from typing import Any

from sqlalchemy import select

from monai_bundle.interface import Finding, Patient, SeriesResult, StudyResult, derived_uid, read_format_1_series

from ..database.results import Blobs, lost_series, save_result, save_series
from ..database.store import Store
from ..database.tables import Delivery, Report, Study, User
from ..errors import UserError
from ..spool.entries import list_names, list_studies
from ..spool.layout import FORMAT, Spool, remove

logger = logging.getLogger(__name__)
BATCH_STUDIES = 200
OLD_FILES = (
    "users.json",
    "series",
    "outbox",
    "locks",
    "processes",
    "queue.sqlite-wal",
    "queue.sqlite-shm",
    "queue.sqlite",
)
UNREADABLE = (ValueError, TypeError, LookupError, AttributeError)


def refuse_running_node(spool: Spool) -> None:
    """Each process of an earlier release holds a lock on a file in ``processes``."""
    for name in list_names(spool.root / "processes"):
        try:
            with (spool.root / "processes" / name).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            continue
        except BlockingIOError:
            raise UserError(f"A node of an earlier release still runs on {spool.root}. Stop it first.") from None


def migrate(store: Store) -> None:
    """Move what is left of format 1 into the database."""
    spool, records = store.spool, store.spool.root / "records"
    if spool.format == FORMAT and not records.exists():
        return
    refuse_running_node(spool)
    spool.write_format(FORMAT)
    keys = sorted({*list_studies(records), *list_studies(spool.root / "series")})
    logger.info("Migrating %d studies in %s to format %s.", len(keys), spool.root, FORMAT)
    for start in range(0, len(keys), BATCH_STUDIES):
        with store.writing("schema") as session:
            batch = keys[start : start + BATCH_STUDIES]
            imported = set(session.scalars(select(Study.key).where(Study.key.in_(batch))))
            session.add_all(_read_study(spool, key) for key in batch if key not in imported and records.exists())
    with store.writing("schema") as session:
        for name, password_hash in _read_users(spool).items():
            session.merge(User(name=name, password_hash=password_hash))
    with store.writing("schema"):
        if records.exists():  # or another process has finished, and the queue is a new one
            for name in OLD_FILES:
                remove(spool.root / name)
            spool.discard(records)


def _read_users(spool: Spool) -> dict[str, str]:
    path = spool.root / "users.json"
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except UNREADABLE:
        raise UserError(f"{path} is damaged. Restore it, or delete it and add the users again.") from None


def _read_study(spool: Spool, key: str) -> Study:
    """A record that cannot be read gives a study marked as damaged, and is kept in ``damaged``."""
    blobs, path = Blobs(spool, key), spool.root / "records" / key
    series, purged = _read_series(spool, key)
    study = Study(key=key, first_image_at=time.time(), last_image_at=time.time())
    try:
        if path.exists():  # or its first job was cut short, and its images are still in the inbox
            record = json.loads(path.read_bytes())
            read = _study(key, record)
            save_result(read, _result(record, series), blobs)
            study = read
    except UNREADABLE:
        logger.error("The record of study %s is damaged. It is kept in %s.", key, spool.root / "damaged")
        spool.write(spool.root / "damaged" / key, path.read_bytes())
        study.damaged, study.closed_at = True, time.time()
    archived = {one.digest for one in series if study.closed_at is not None or one in purged}
    save_series(study, series, (), blobs, archived, purged={one.digest for one in purged})
    study.refresh_state()
    return study


def _read_series(spool: Spool, key: str) -> tuple[list[SeriesResult], list[SeriesResult]]:
    """The series that count, in the order of their arrival, and those of them whose images are gone."""
    try:
        stored = sorted(json.loads((spool.root / "series" / key).read_bytes()), key=lambda one: one["arrived_ns"])
        converted = [(read_format_1_series(one), one["purged"]) for one in stored]
    except (*UNREADABLE, FileNotFoundError):
        lost = [] if list_names(spool.images / key) or spool.is_open(key) else [lost_series(key)]
        return lost, lost
    purged = [result for result, is_purged in converted if is_purged]
    present = [
        result
        for result, is_purged in converted
        if not is_purged and not any(old.keys == result.keys and old.instances >= result.instances for old in purged)
    ]
    return purged + present, purged


def _study(key: str, record: dict[str, Any]) -> Study:
    same = "senders requests_served images first_image_at last_image_at analysis_seconds closed_at images_purged"
    return Study(
        key=key,
        **{name: record[name] for name in same.split()},
        **(record["label"] or {}),
        quarantined=record["set_aside"],
        reports=[_report(report) for report in record["reports"]],
    )


def _report(report: dict[str, Any]) -> Report:
    same = "revision created_at verdict signature series_uid sop_instance_uid wrong_identity purged"
    return Report(
        **{name: report[name] for name in same.split()},
        kept_since=time.time(),
        patient=Patient(id="", name=report["identity"]).model_dump_json(),
        deliveries=[Delivery(**delivery) for delivery in report["deliveries"]],
    )


def _result(record: dict[str, Any], series: list[SeriesResult]) -> StudyResult:
    outcome = record["outcome"]
    detections = [finding for one in series for assessment in one.assessments for finding in assessment.findings]
    findings = [_finding(finding, detections) for finding in outcome["findings"]]
    return StudyResult.model_validate(outcome | {"findings": findings, "bundle": outcome["model"], "digest": ""})


def _finding(reported: dict[str, Any], detections: list[Finding]) -> dict[str, Any]:
    """The outcome had a finding's measures, and its series the outline. Without that, its mask is empty."""
    for detection in detections:
        if (list(detection.box), detection.size_mm) == (reported["box"], reported["size_mm"]):
            return dict(detection) | {"score": reported["score"]}
    grid = dict.fromkeys(("shape", "spacing_mm", "corner", "size"), (0, 0))
    return reported | {
        **dict.fromkeys(("tumor_type", "place_in_head_mm", "picture")),
        "tracking_uid": derived_uid(reported),
        "kind": "suspected",
        "frame_of_reference_uid": "",
        "center_mm": (0, 0, 0),
        "slice_index": 0,
        "image": reported | {"series_uid": "", "sop_class_uid": ""},
        "mask": grid | {"slices": (), "slice_spacing_mm": 0, "orientation": (), "bits": b""},
    }
