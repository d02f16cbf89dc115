"""Where everything lies in the data directory, and how it is written safely. docs/architecture.md has the map."""

import json
import os
import re
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import TypeAdapter

from ..analyze.results import SeriesResult
from ..digests import digest
from ..errors import UserError
from ..select.identity import study_key
from .locks import hold_lock, is_held
from .records import Record

FORMAT = "1"
REQUEST, AGAIN = "request", "again"
SERIES_LIST = TypeAdapter(list[SeriesResult])
STUDY_KEY = re.compile(r"[0-9a-f]{16}")
ENTRY_NAME = re.compile(r"(\w+)-(\w+)-(\w+)\.\w+")


@dataclass(frozen=True)
class Entry:
    """A received object, or a request for work on the study. Its name holds all that the scheduler needs."""

    path: Path
    series: str
    sender: str
    digest: str


def list_names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def list_entries(folder: Path) -> list[Entry]:
    return [
        Entry(folder / name, *match.groups()) for name in list_names(folder) if (match := ENTRY_NAME.fullmatch(name))
    ]


def list_studies(folder: Path) -> list[str]:
    return [name for name in list_names(folder) if STUDY_KEY.fullmatch(name)]


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.parent.is_dir():
        make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    sync_folder(folder.parent)


class Spool:
    def __init__(self, root: Path, create: bool = True) -> None:
        self.root = root.resolve()
        self.scratch, self.inbox, self.images = self.root / "scratch", self.root / "inbox", self.root / "images"
        self.series, self.reports, self.records = self.root / "series", self.root / "reports", self.root / "records"
        self.outbox, self.audit_folder = self.root / "outbox", self.root / "audit"
        self.locks, self.processes = self.root / "locks", self.root / "processes"
        self.process_id = uuid.uuid4().hex[:12]
        format_file = self.root / "format"
        try:
            stored = format_file.read_text().strip() if format_file.exists() else None
            if stored is None and not create:
                raise UserError(f"No node has run in {self.root}. Give its --config or --data-dir.")
            if stored not in (None, FORMAT):
                raise UserError(f"{self.root} has format {stored}, from a later release. Upgrade pacs-node.")
            for folder in [path for path in vars(self).values() if isinstance(path, Path)]:
                make_folder(folder)
                if folder != self.root:
                    folder.chmod(0o700)
            if stored is None:
                self.write(format_file, f"{FORMAT}\n".encode())
        except OSError as error:
            raise UserError(f"Cannot use the data directory {self.root}: {error.strerror}.") from None

    # Writing

    def write(self, path: Path, content: bytes) -> None:
        """After a crash, the file is either as it was or whole."""
        with NamedTemporaryFile(dir=self.scratch, prefix=f"{self.process_id}-", delete=False) as file:
            try:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                self.publish(Path(file.name), path)
            finally:
                Path(file.name).unlink(missing_ok=True)

    def publish(self, synced: Path, path: Path) -> None:
        """Give a synced file its place. An inbox folder is removed when empty, which may happen at any moment."""
        while True:
            make_folder(path.parent)
            try:
                synced.replace(path)
                break
            except FileNotFoundError:
                if not synced.exists():
                    raise
        with suppress(FileNotFoundError):  # a worker has moved it on already, and synced its new folder
            sync_folder(path.parent)

    def request(self, key: str, kind: str) -> None:
        """Have a study closed now. ``kind`` stands where an image's name has its sender."""
        self.write(self.inbox / key / f"{REQUEST}-{kind}-{uuid.uuid4().hex}.txt", b"")

    def request_analysis(self, key: str) -> None:
        """Have a study analyzed anew, and a new report issued."""
        if not list_names(self.images / key) and not list_names(self.inbox / key):
            raise UserError("The study's images are past their retention time. Send them again first.")
        self.request(key, AGAIN)

    def audit(self, event: str, **details: object) -> None:
        line = json.dumps({"time": time.strftime("%Y-%m-%dT%H:%M:%S%z"), "event": event, **details}) + "\n"
        path = self.audit_folder / f"{time.strftime('%Y-%m-%d')}-{socket.gethostname()}.jsonl"
        with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(line)

    # Locks, which studies share by the first characters of their keys

    def working_on(self, key: str) -> AbstractContextManager[None]:
        """Held while a study's images and series results are in use. Take it before ``recording``."""
        return hold_lock(self.locks / f"work-{key[:2]}")

    def recording(self, key: str) -> AbstractContextManager[None]:
        """Held briefly, while a study's record and reports change."""
        return hold_lock(self.locks / f"record-{key[:2]}")

    @contextmanager
    def present(self) -> Iterator[None]:
        """Show the other processes that this one lives, so that they leave its jobs and scratch files alone."""
        with hold_lock(self.processes / self.process_id):
            yield

    def is_alive(self, process_id: str) -> bool:
        return is_held(self.processes / process_id)

    @property
    def ready_lock(self) -> Path:
        return self.processes / f"{self.process_id}-ready"

    def ready_workers(self) -> int:
        return sum(is_held(path) for path in self.processes.glob("*-ready"))

    # Studies

    def record_path(self, key: str) -> Path:
        return self.records / key

    def read_record(self, key: str) -> Record | None:
        try:
            return Record.model_validate_json(self.record_path(key).read_bytes())
        except FileNotFoundError:
            return None

    def write_record(self, record: Record) -> None:
        self.write(self.record_path(record.key), record.model_dump_json().encode())

    def find(self, study: str) -> str:
        """The key of a study that a user named by its key or its Study Instance UID."""
        key = study if STUDY_KEY.fullmatch(study) else study_key(study.strip())
        if not any((folder / key).exists() for folder in (self.records, self.inbox, self.images, self.series)):
            raise UserError(f"There is no study '{study}'. Give its Study Instance UID, or its key from 'status'.")
        return key

    def read_series(self, key: str) -> list[SeriesResult]:
        try:
            return SERIES_LIST.validate_json((self.series / key).read_bytes())
        except FileNotFoundError:
            return []

    def write_series(self, key: str, series: list[SeriesResult]) -> None:
        self.write(self.series / key, SERIES_LIST.dump_json(series))

    def report_folder(self, key: str, revision: int) -> Path:
        return self.reports / key / str(revision)

    def ticket(self, key: str, destination: str) -> Path:
        """An empty file that stands for a pending delivery. Its modification time is when that is due."""
        return self.outbox / f"{key}-{digest(destination)[:8]}"
