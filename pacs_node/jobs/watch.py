"""Watching the inbox for studies that have come to rest."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass

from ..settings import Settings
from ..spool.entries import list_entries, list_studies, listing_digest
from ..spool.layout import Spool
from ..spool.senders import is_backlog, quiet_seconds

SETTLE_SECONDS = 2.0
"""How long a study must rest before its series are analyzed ahead of its closing."""
RELIST_SECONDS = 2.0


@dataclass
class OpenStudy:
    key: str
    listing: str
    stamp: int
    """The folder's modification time, which is only ever compared with itself."""
    changed_at: float
    listed_at: float
    quiet_seconds: float
    is_backlog: bool
    analyzed: bool = False
    jobs_in_vain: int = 0
    """How many jobs have failed on this listing, or been given it to close."""
    was_quiet: bool | None = None
    """When the worker last saw that it was due."""

    def is_quiet(self, now: float) -> bool:
        return now - self.changed_at >= self.quiet_seconds


class InboxWatch:
    """Rest is timed on this process's monotonic clock, from the last change that it saw.

    So no file's time and no other machine's clock matters, and after a start each open study waits anew: its sender
    could not reach the node meanwhile.
    """

    def __init__(self, spool: Spool, settings: Settings) -> None:
        self.spool, self.settings = spool, settings
        self.studies: dict[str, OpenStudy] = {}

    def look(self, now: float) -> None:
        """Note what has changed."""
        seen = (self._look_at(key, now) for key in list_studies(self.spool.inbox))
        self.studies = {study.key: study for study in seen if study}

    def due(self, now: float) -> Iterator[OpenStudy]:
        """The studies to analyze or to close, those that have rested longest first."""
        for study in sorted(self.studies.values(), key=lambda study: (study.changed_at, study.stamp)):
            if study.is_quiet(now) or (not study.analyzed and now - study.changed_at >= SETTLE_SECONDS):
                yield study

    def seconds_to_next_closing(self, now: float) -> float:
        waits = (study.changed_at + study.quiet_seconds - now for study in self.studies.values())
        return min((seconds for seconds in waits if seconds > 0), default=math.inf)

    def overdue(self, now: float) -> int:
        """How many live studies are still open long after their quiet time."""
        late = now - self.settings.delivery.overdue_seconds
        return sum(study.is_quiet(late) and not study.is_backlog for study in self.studies.values())

    def _look_at(self, key: str, now: float) -> OpenStudy | None:
        known = self.studies.get(key)
        try:
            stamp = os.stat(self.spool.inbox / key).st_mtime_ns
        except FileNotFoundError:  # closed just now
            return None
        # A network file system may show an old stamp, but opening a folder refreshes it.
        if known and known.stamp == stamp and now - known.listed_at < RELIST_SECONDS:
            return known
        entries = list_entries(self.spool.inbox / key)
        listing = listing_digest(entries)
        if known and (known.stamp, known.listing) == (stamp, listing):
            known.listed_at = now
            return known
        return OpenStudy(key, listing, stamp, now, now, quiet_seconds(self.settings, entries), is_backlog(entries))
