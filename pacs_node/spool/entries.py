"""The files of a study's folder. Their names hold all that the scheduler needs."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from monai_bundle.interface import digest

REQUEST = "request"
"""Stands for the series in the name of a request."""
AGAIN = "again"
ANYONE = "anyone"
"""The sender while the settings list none."""
PULL, PULL_AND_SEND, PULL_FAILED = "pull", "pullsend", "pullfailed"
"""Placeholders for a sender: ``pacs-node pull``, the same with --send, and one that did not get the whole study."""
REFUSALS = {
    "disk": "images were refused for lack of disk space",
    "write": "images were refused, as writing them failed",
    "size": "an object was refused for its size",
    "count": "images were refused, as the study has too many",
    "aborted": "the sending of an image was broken off",
    "pull": "not all images could be fetched from the PACS",
}
"""By the suffix of the empty file that stands for an image which was offered and not stored."""
STUDY_KEY = re.compile(r"[0-9a-f]{16}")
ENTRY_NAME = re.compile(r"(\w+)-(\w+)-(\w+)\.(\w+)")


@dataclass(frozen=True)
class Entry:
    """A received object, the note of a refused one, or a request for work on the study."""

    path: Path
    series: str
    sender: str
    digest: str
    """Of an object's content, or of a refused image's UID."""
    suffix: str

    @property
    def is_image(self) -> bool:
        return self.suffix == "dcm"

    @property
    def is_request(self) -> bool:
        return self.series == REQUEST

    @property
    def is_refusal(self) -> bool:
        return self.suffix in REFUSALS

    @property
    def arrived_ns(self) -> int:
        return self.path.stat().st_mtime_ns


def study_key(uid: str) -> str:
    """The study's name in the spool, the database, the logs and the queue."""
    return digest(uid)[:16]


def list_names(folder: Path) -> list[str]:
    """The names in a folder, which may be gone."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def list_entries(folder: Path) -> list[Entry]:
    return [
        Entry(folder / name, *match.groups()) for name in list_names(folder) if (match := ENTRY_NAME.fullmatch(name))
    ]


def list_studies(folder: Path) -> list[str]:
    """The keys of the studies that have a folder there."""
    return [name for name in list_names(folder) if STUDY_KEY.fullmatch(name)]


def listing_digest(entries: Iterable[Entry]) -> str:
    """Changes when a file comes or goes."""
    return digest(sorted(entry.path.name for entry in entries))
