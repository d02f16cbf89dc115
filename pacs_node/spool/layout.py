"""Where the files lie in the data directory, and how they are written safely. docs/architecture.md has the map."""

import json
import os
import shutil
import socket
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from ..errors import UserError
from .entries import REQUEST, Entry, list_entries, list_names

FORMAT = "2"
READABLE_FORMATS = ("1", FORMAT)
ABANDONED_SECONDS = 3600


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Make a private folder and its parents, so that they outlive a crash."""
    if not folder.parent.is_dir():
        make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    sync_folder(folder.parent)


def remove(path: Path) -> None:
    """Remove a file or a folder, if it is there."""
    with suppress(FileNotFoundError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


class Spool:
    def __init__(self, root: Path, create: bool = True) -> None:
        self.root = root.resolve()
        self.scratch, self.inbox, self.images = self.root / "scratch", self.root / "inbox", self.root / "images"
        self.masks, self.reports, self.audit_folder = self.root / "masks", self.root / "reports", self.root / "audit"
        self.process_id = uuid.uuid4().hex[:12]
        try:
            stored = self.format
            if stored is None and not create:
                raise UserError(f"No node has run in {self.root}. Give its --config or --data-dir.")
            if stored not in (None, *READABLE_FORMATS):
                raise UserError(f"{self.root} has format {stored}, from a later release. Upgrade pacs-node.")
            for folder in (self.scratch, self.inbox, self.images, self.masks, self.reports, self.audit_folder):
                make_folder(folder)
                folder.chmod(0o700)
            if stored is None:
                self.write_format(FORMAT)
        except OSError as error:
            raise UserError(f"Cannot use the data directory {self.root}: {error.strerror}.") from None

    @property
    def format(self) -> str | None:
        """The version of what is stored. None in a new folder."""
        path = self.root / "format"
        return path.read_text().strip() if path.exists() else None

    def write_format(self, version: str) -> None:
        self.write(self.root / "format", f"{version}\n".encode())

    def free_mb(self) -> int:
        return shutil.disk_usage(self.root).free >> 20

    def report_folder(self, key: str, revision: int) -> Path:
        return self.reports / key / str(revision)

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

    def is_open(self, key: str) -> bool:
        """Whether something has come for a study that its result does not account for yet."""
        return bool(list_names(self.inbox / key))

    def archive(self, key: str, arrivals: Sequence[Entry]) -> None:
        """Move a closed study's images out of the inbox. Their times keep their order, whatever the clock did."""
        folder = self.images / key
        make_folder(folder)
        latest_ns = max((entry.arrived_ns for entry in list_entries(folder)), default=0)
        for entry in sorted(arrivals, key=lambda entry: entry.arrived_ns):
            if not entry.is_image:
                entry.path.unlink()
                continue
            if entry.arrived_ns <= latest_ns:
                latest_ns += 1000
                os.utime(entry.path, ns=(latest_ns, latest_ns))
            latest_ns = entry.arrived_ns
            entry.path.replace(folder / entry.path.name)
        sync_folder(folder)
        for maybe_empty in (self.inbox / key, folder):
            with suppress(OSError):  # if more has come meanwhile, it gets a job of its own
                maybe_empty.rmdir()

    def discard(self, folder: Path) -> None:
        """Remove a folder so that a crash leaves all of it or none."""
        doomed = self.scratch_path()
        with suppress(FileNotFoundError):
            folder.rename(doomed)
        remove(doomed)

    def scratch_path(self) -> Path:
        return self.scratch / f"{self.process_id}-{uuid.uuid4().hex}"

    def sweep_scratch(self, dead: Sequence[str], alive: Sequence[str]) -> None:
        """Remove what dead processes left half written, and in time that of commands which were cut short."""
        for name in list_names(self.scratch):
            owner = name.partition("-")[0]
            with suppress(FileNotFoundError):
                is_old = time.time() - (self.scratch / name).stat().st_mtime > ABANDONED_SECONDS
                if owner in dead or (is_old and owner not in alive):
                    remove(self.scratch / name)

    def audit(self, event: str, **details: object) -> None:
        """Add a line to today's audit trail."""
        line = json.dumps({"time": time.strftime("%Y-%m-%dT%H:%M:%S%z"), "event": event, **details}) + "\n"
        path = self.audit_folder / f"{time.strftime('%Y-%m-%d')}-{socket.gethostname()}.jsonl"
        with open(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(line)
