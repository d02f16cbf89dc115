"""Streaming one received object into the spool."""

import hashlib
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from cachetools import TTLCache
from pydicom import Dataset

from monai_bundle.interface import (
    DIGEST_CHARACTERS,
    digest,
    is_identified,
    is_own,
    may_be_structural,
    parse_header,
    read_header,
    series_key,
    sop_digest,
    study_uid,
    text,
)

from ..logs import describe, warn_once_a_minute
from ..network.streaming import Status
from ..settings import Limits
from ..spool.entries import list_names, study_key
from ..spool.layout import Spool, make_folder, sync_folder

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
KEPT_START_BYTES = 1 << 20
"""So much of an object stays in memory, to tell whose it was if it is refused."""
REFUSAL_RETRY_SECONDS = 0.1
MAX_NOTES = 20_000
DISK_CHECK_BYTES = 16 << 20


@dataclass(frozen=True)
class Origin:
    sender: str
    """The key of the sender's entry in the settings."""
    aet: str
    address: str


class Intake:
    """What a receiver's uploads share: the count of each study's images, and the notes of refused ones."""

    def __init__(self, spool: Spool, limits: Limits) -> None:
        self.spool, self.limits = spool, limits
        self._counts: TTLCache[tuple[str, bool], int] = TTLCache(1024, ttl=30)
        self._unwritten: set[Path] = set()
        self._lock, self._noting = threading.Lock(), threading.Lock()
        self._is_retrying = False
        self._latest_ns = 0

    def has_room(self) -> bool:
        return self.spool.free_mb() >= self.limits.min_free_mb

    def admit(self, key: str, name: str) -> bool:
        """Whether a study has room for another image, or for another note. Its folders are not listed for each."""
        folders, is_image = (self.spool.inbox / key, self.spool.images / key), name.endswith(".dcm")
        if any((folder / name).exists() for folder in folders):
            return True
        limit = self.limits.study_images if is_image else MAX_NOTES
        with self._lock:
            count = self._counts.get((key, is_image))
            if count is None or count >= limit:
                count = sum(other.endswith(".dcm") == is_image for folder in folders for other in list_names(folder))
            self._counts[key, is_image] = count + 1
        return count < limit

    def keep_order(self, file: IO[bytes]) -> None:
        """A file's time tells which copy of an image came last, so it must rise even if the clock steps back."""
        with self._lock:
            now_ns = time.time_ns()
            self._latest_ns = stamp_ns = max(now_ns, self._latest_ns + 1000)
        os.utime(file.fileno(), ns=(stamp_ns, stamp_ns))

    def note_refusal(self, key: str, name: str) -> None:
        """An empty file, so that the study gets no negative without this image. On a full disk it is tried again."""
        if self.admit(key, name):
            with self._noting:
                self._unwritten.add(self.spool.inbox / key / name)
            self.write_refusals()

    def write_refusals(self, is_retry: bool = False) -> None:
        """Write the notes that are still in memory."""
        with self._noting:
            self._is_retrying &= not is_retry
            with suppress(OSError):
                for path in list(self._unwritten):
                    make_folder(path.parent)
                    path.touch(mode=0o600)
                    sync_folder(path.parent)
                    self._unwritten.remove(path)
            if self._unwritten and not self._is_retrying:
                self._is_retrying = True
                retry = threading.Timer(REFUSAL_RETRY_SECONDS, self.write_refusals, [True])
                retry.daemon = True
                retry.start()


class Upload:
    """Give it the bytes of a DICOM file as they come. After a refusal it discards them, and ``finish`` says why."""

    def __init__(self, intake: Intake, origin: Origin) -> None:
        self.intake, self.spool, self.origin = intake, intake.spool, origin
        self.size = 0
        self._hash = hashlib.sha256()
        self._start: list[bytes | memoryview] = []
        self._cause = "aborted"
        self._file: IO[bytes] | None = None
        self._refusal: Status | None = None
        self._next_disk_check = 0

    @property
    def is_endless(self) -> bool:
        """So far past the limit that waiting for its end, to answer, is pointless."""
        return self.size > self.intake.limits.object_mb << 21

    def write(self, data: bytes | memoryview) -> None:
        if self.size < KEPT_START_BYTES:
            self._start.append(data[:KEPT_START_BYTES])
        self.size += len(data)
        if self._refusal:
            return
        try:
            if self.size > self.intake.limits.object_mb << 20:
                return self._refuse("size", f"Object is over the limit of {self.intake.limits.object_mb} MB")
            if self.size > self._next_disk_check:
                self._next_disk_check = self.size + DISK_CHECK_BYTES
                if not self.intake.has_room():
                    return self._refuse("disk", "Disk is nearly full")
            if self._file is None:
                prefix = f"{self.spool.process_id}-"
                self._file = NamedTemporaryFile(dir=self.spool.scratch, prefix=prefix, delete=False)  # noqa: SIM115
            self._file.write(data)
            self._hash.update(data)
        except OSError as error:
            self._refuse("write", f"Write failed ({describe(error)})")

    def finish(self) -> Status:
        """Success means that the object and its name are on the disk."""
        try:
            if self._file and not self._refusal:
                self._file.flush()
                self.intake.keep_order(self._file)
                os.fsync(self._file.fileno())
                self._file.close()
                self._file_away(Path(self._file.name))
        except OSError as error:
            self._refuse("write", f"Write failed ({describe(error)})")
        finally:
            self._discard()
        if self._refusal:
            self.abandon()
        return self._refusal or Status(SUCCESS)

    def abandon(self) -> None:
        """Keep nothing of the object but a note that its study lacks it."""
        self._discard()
        header = parse_header(b"".join(self._start))
        names_its_series = "SeriesInstanceUID" in header and is_identified(header)
        if names_its_series and may_be_structural(header) and not is_own(header):
            sop_instance_uid = text(header, "SOPInstanceUID") or text(header.file_meta, "MediaStorageSOPInstanceUID")
            name = self._name(header, sop_digest(sop_instance_uid), self._cause)
            self.intake.note_refusal(study_key(study_uid(header)), name)

    def _name(self, header: Dataset, content: str, suffix: str) -> str:
        return f"{digest(series_key(header))[:12]}-{self.origin.sender}-{content}.{suffix}"

    def _discard(self) -> None:
        if self._file:
            with suppress(OSError):  # closing flushes, which fails again on a full disk
                self._file.close()
            Path(self._file.name).unlink(missing_ok=True)

    def _file_away(self, path: Path) -> None:
        header = read_header(path)
        if is_own(header):
            return
        if not is_identified(header):
            return self._refuse("write", "No patient, study or series can be read from the object", CANNOT_UNDERSTAND)
        uid = study_uid(header)
        key = study_key(uid)
        name = self._name(header, self._hash.hexdigest()[:DIGEST_CHARACTERS], "dcm")
        if not self.intake.admit(key, name):
            return self._refuse("count", f"Study is over the limit of {self.intake.limits.study_images} images")
        self.spool.publish(path, self.spool.inbox / key / name)
        self.spool.audit(
            "received",
            aet=self.origin.aet,
            address=self.origin.address,
            study=key,
            study_uid=uid,
            sop_instance_uid=text(header, "SOPInstanceUID")[:64],
        )

    def _refuse(self, cause: str, comment: str, code: int = OUT_OF_RESOURCES) -> None:
        self._cause, self._refusal = cause, Status(code, comment[:64])
        self._discard()
        warn_once_a_minute(f"Refused an object from {self.origin.aet} at {self.origin.address}: {comment}.")
