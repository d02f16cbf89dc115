"""``pacs-node pull``: find, fetch, wait for the node, and tabulate."""

import time
from pathlib import Path

import click
from defusedcsv import csv
from pydantic import ValidationError
from pydicom import Dataset
from tqdm import tqdm

from monai_bundle.scripts.volumes.elements import text

from ..deliver.dimse import PeerError
from ..errors import UserError
from ..select.identity import study_key
from ..settings import Destination, Settings
from ..spool.layout import REQUEST, Spool, list_entries
from ..spool.senders import PULL, PULL_AND_SEND
from ..spool.upload import Intake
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
    pacs, spool = _pacs(settings, source), Spool(settings.data_dir, create=False)
    if not spool.ready_workers():
        raise UserError("No node is running on this data directory. Start 'pacs-node serve' first.")
    table.touch()
    try:
        studies = {study_key(text(study, "StudyInstanceUID")): study for study in find_studies(settings, pacs, query)}
    except PeerError as error:
        raise UserError(f"Cannot search {pacs.name}: {error}.") from None
    kind, intake = PULL_AND_SEND if send else PULL, Intake(spool, settings.limits)
    errors: dict[str, str] = {}
    waiting: set[str] = set()
    with spool.present():
        for key, study in tqdm(studies.items(), "Pulling", unit="study", disable=None):
            try:
                if not _is_fetched(spool, key, {kind, PULL_AND_SEND}):
                    retrieve(settings, intake, pacs, text(study, "StudyInstanceUID"), move)
                    spool.request(key, kind)
                waiting.add(key)
            except PeerError as error:
                errors[key] = f"{pacs.name}: {error}"
            waiting = _wait(spool, waiting, AHEAD)
        _wait(spool, waiting, 0)
    with table.open("w", newline="", encoding="utf-8-sig") as file:
        rows = [_row(spool, key, study, errors.get(key)) for key, study in studies.items()]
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


def _is_fetched(spool: Spool, key: str, kinds: set[str]) -> bool:
    """A request is made only once all of a study has come, so an interrupted study is fetched again."""
    made = {entry.sender for entry in list_entries(spool.inbox / key) if entry.series == REQUEST}
    record = spool.read_record(key)
    return not kinds.isdisjoint(made.union(record.requests_served.values() if record else ()))


def _wait(spool: Spool, keys: set[str], most: int) -> set[str]:
    worker_seen = time.monotonic()
    while len(keys := {key for key in keys if (spool.inbox / key).exists()}) > most:
        if spool.ready_workers():
            worker_seen = time.monotonic()
        elif time.monotonic() - worker_seen > WORKER_GRACE_SECONDS:
            raise UserError("The node has stopped. Start it, and run this again to resume.")
        time.sleep(0.2)
    return keys


def _row(spool: Spool, key: str, study: Dataset, error: str | None) -> dict[str, object]:
    row: dict[str, object] = {column: text(study, keyword) for column, keyword in HEADER_COLUMNS.items()}
    record = spool.read_record(key)
    if error or not record:
        return row | {"error": error or "no image reached this node"}
    outcome = record.outcome
    row |= {"verdict": outcome.verdict, "tumor_type": outcome.tumor_type, "reason": outcome.reason}
    row |= {"score": outcome.score and round(outcome.score, 4), "findings": len(outcome.findings)}
    row |= {"side": outcome.findings[0].side, "size_mm": outcome.findings[0].size_mm} if outcome.findings else {}
    return row | {"model_version": outcome.model.version}
