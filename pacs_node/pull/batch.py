"""``pacs-node pull``: find, fetch, wait for the node, and tabulate."""

import time
from pathlib import Path

import click
from defusedcsv import csv
from pydantic import ValidationError
from pydicom import Dataset
from tqdm import tqdm

from monai_bundle.interface import text

from ..database.overview import ready_workers
from ..database.results import load_result
from ..database.store import Store
from ..database.tables import Study
from ..errors import DamagedError, PeerError, UserError
from ..receive.upload import Intake
from ..settings import Destination, Settings
from ..spool.entries import PULL, PULL_AND_SEND, list_entries, study_key
from ..upgrade.opening import open_store
from .query import Query, find_studies
from .retrieve import retrieve

HEADER_COLUMNS = {
    "study_uid": "StudyInstanceUID",
    "accession_number": "AccessionNumber",
    "patient_id": "PatientID",
    "study_date": "StudyDate",
}
RESULT_COLUMNS = ("verdict", "score", "tumor_type", "findings", "side", "size_mm", "reason", "model_version", "error")
AHEAD = 8
"""How many fetched studies may wait for analysis."""
WORKER_GRACE_SECONDS = 60


def pull_studies(settings: Settings, source: str, query: Query, table: Path, move: bool, send: bool) -> None:
    """Have the running node analyze each study that matches, and write a row for each to ``table``."""
    pacs, store = _pacs(settings, source), open_store(settings, create=False)
    if not _has_worker(store):
        raise UserError("No node is running on this data directory. Start 'pacs-node serve' first.")
    table.touch()
    try:
        studies = {study_key(text(study, "StudyInstanceUID")): study for study in find_studies(settings, pacs, query)}
    except PeerError as error:
        raise UserError(f"Cannot search {pacs.name}: {error}.") from None
    kind, intake = PULL_AND_SEND if send else PULL, Intake(store.spool, settings.limits)
    errors: dict[str, str] = {}
    waiting: set[str] = set()
    for key, study in tqdm(studies.items(), "Pulling", unit="study", disable=None):
        try:
            if not _is_fetched(store, key, {kind, PULL_AND_SEND}):
                retrieve(settings, intake, pacs, study, move, kind)
        except PeerError as error:
            errors[key] = f"{pacs.name}: {error}"
        waiting = _wait(store, waiting | {key}, AHEAD)
    _wait(store, waiting, 0)
    with table.open("w", newline="", encoding="utf-8-sig") as file:
        rows = [_row(store, key, study, errors.get(key)) for key, study in studies.items()]
        writer = csv.DictWriter(file, [*HEADER_COLUMNS, *RESULT_COLUMNS])
        writer.writeheader()
        writer.writerows(rows)
    click.echo(f"{len(studies)} study(ies) found. The results are in {table}.")
    if errors:
        raise UserError(
            f"{len(errors)} could not be fetched ({next(iter(errors.values()))}). Run this again to retry them."
        )


def _pacs(settings: Settings, source: str) -> Destination:
    try:
        pacs = settings.destination(source) or Destination.model_validate(source)
    except ValidationError:
        raise UserError(f"--from must be a destination's name or AET@HOST:PORT, not '{source}'.") from None
    if pacs.url:
        raise UserError(f"'{source}' is a DICOMweb destination, and pull needs an AE title, host and port.")
    return pacs


def _has_worker(store: Store) -> bool:
    with store.reading() as session:
        return bool(ready_workers(session))


def _is_fetched(store: Store, key: str, kinds: set[str]) -> bool:
    """These requests are made only once all of a study has come, so an interrupted study is fetched again."""
    made = {entry.sender for entry in list_entries(store.spool.inbox / key) if entry.is_request}
    with store.reading() as session:
        record = session.get(Study, key)
        return not kinds.isdisjoint(made.union(record.requests_served.values() if record else ()))


def _wait(store: Store, keys: set[str], most: int) -> set[str]:
    worker_seen = time.monotonic()
    while len(keys := {key for key in keys if store.spool.is_open(key)}) > most:
        if _has_worker(store):
            worker_seen = time.monotonic()
        elif time.monotonic() - worker_seen > WORKER_GRACE_SECONDS:
            raise UserError("The node has stopped. Start it, and run this again to resume.")
        time.sleep(0.2)
    return keys


def _row(store: Store, key: str, study: Dataset, error: str | None) -> dict[str, object]:
    row: dict[str, object] = {column: text(study, keyword) for column, keyword in HEADER_COLUMNS.items()}
    with store.reading() as session:
        record = session.get(Study, key)
        if not record or not record.images:
            return row | {"error": error or "no image reached this node"}
        try:
            result = load_result(record)
        except DamagedError as damage:
            return row | {"error": str(damage)}
    row |= {"verdict": result.verdict, "tumor_type": result.tumor_type, "reason": result.reason, "error": error}
    row |= {"score": result.score and round(result.score, 4), "findings": len(result.findings)}
    row |= {"side": result.findings[0].side, "size_mm": result.findings[0].size_mm} if result.findings else {}
    return row | {"model_version": result.bundle.version}
