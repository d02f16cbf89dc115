"""Streaming one received object into the spool."""

import hashlib
import logging
import os
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from cachetools import TTLCache, cached

from monai_bundle.scripts.volumes.elements import text
from monai_bundle.scripts.volumes.gathering import is_identified
from monai_bundle.scripts.volumes.instances import series_key
from monai_bundle.scripts.volumes.opening import read_front

from ..digests import DIGEST_CHARACTERS, digest
from ..logs import describe
from ..select.identity import is_own, study_key, study_uid
from ..settings import Limits
from .layout import Spool, list_names

logger = logging.getLogger(__name__)
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
DISK_CHECK_BYTES = 16 << 20


@dataclass(frozen=True)
class Origin:
    sender: str
    """The key of the sender's entry in the settings."""
    aet: str
    address: str


@dataclass(frozen=True)
class Status:
    code: int
    comment: str = ""


@cached(TTLCache(256, ttl=60), lock=threading.Lock())
def warn_once_a_minute(message: str) -> None:
    logger.warning("%s", message)


class Intake:
    """Starts uploads, and counts each study's images without listing its folders for every one."""

    def __init__(self, spool: Spool, limits: Limits) -> None:
        self.spool, self.limits = spool, limits
        self._counts: TTLCache[str, int] = TTLCache(1024, ttl=30)
        self._lock = threading.Lock()

    def has_room(self) -> bool:
        return shutil.disk_usage(self.spool.root).free >= self.limits.min_free_mb << 20

    def admit(self, key: str, name: str) -> bool:
        folders = (self.spool.inbox / key, self.spool.images / key)
        if any((folder / name).exists() for folder in folders):
            return True
        with self._lock:
            count = self._counts.get(key)
            if count is None or count >= self.limits.study_images:
                count = sum(len(list_names(folder)) for folder in folders)
            self._counts[key] = count + 1
        return count < self.limits.study_images


class Upload:
    """Give it the bytes of a DICOM file as they come. After a refusal it discards them, and ``finish`` says why."""

    def __init__(self, intake: Intake, origin: Origin) -> None:
        self.intake, self.spool, self.origin = intake, intake.spool, origin
        self.size = 0
        self._hash = hashlib.sha256()
        self._file: IO[bytes] | None = None
        self._refusal: Status | None = None
        self._next_disk_check = 0

    @property
    def is_endless(self) -> bool:
        """So far past the limit that waiting for its end, to answer, is pointless."""
        return self.size > self.intake.limits.object_mb << 21

    def write(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        if self._refusal:
            return
        try:
            if self.size > self.intake.limits.object_mb << 20:
                return self._refuse(f"Object is over the limit of {self.intake.limits.object_mb} MB")
            if self.size > self._next_disk_check:
                self._next_disk_check = self.size + DISK_CHECK_BYTES
                if not self.intake.has_room():
                    return self._refuse("Disk is nearly full")
            if self._file is None:
                prefix = f"{self.spool.process_id}-"
                self._file = NamedTemporaryFile(dir=self.spool.scratch, prefix=prefix, delete=False)  # noqa: SIM115
            self._file.write(data)
            self._hash.update(data)
        except OSError as error:
            self._refuse(f"Write failed ({describe(error)})")

    def finish(self) -> Status:
        """Success means that the object and its name are on the disk."""
        try:
            if self._file and not self._refusal:
                self._file.flush()
                os.fsync(self._file.fileno())
                self._file.close()
                self._file_away(Path(self._file.name))
        except OSError as error:
            self._refuse(f"Write failed ({describe(error)})")
        finally:
            self.discard()
        return self._refusal or Status(SUCCESS)

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):  # closing flushes, which fails again on a full disk
                self._file.close()
            Path(self._file.name).unlink(missing_ok=True)

    def _file_away(self, path: Path) -> None:
        front = read_front(path)
        if is_own(front):
            return
        if not is_identified(front):
            return self._refuse("No patient, study or series can be read from the object", CANNOT_UNDERSTAND)
        uid = study_uid(front)
        key = study_key(uid)
        name = f"{digest(series_key(front))[:12]}-{self.origin.sender}-{self._hash.hexdigest()[:DIGEST_CHARACTERS]}.dcm"
        if not self.intake.admit(key, name):
            return self._refuse(f"Study is over the limit of {self.intake.limits.study_images} images")
        self.spool.publish(path, self.spool.inbox / key / name)
        self.spool.audit(
            "received",
            aet=self.origin.aet,
            address=self.origin.address,
            study=key,
            study_uid=uid,
            sop_instance_uid=text(front, "SOPInstanceUID")[:64],
        )

    def _refuse(self, comment: str, code: int = OUT_OF_RESOURCES) -> None:
        self._refusal = Status(code, comment[:64])
        self.discard()
        warn_once_a_minute(f"Refused an object from {self.origin.aet} at {self.origin.address}: {comment}.")
