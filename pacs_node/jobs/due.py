"""Deriving the work that is due from the spool."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from ..settings import Settings
from ..spool.layout import Spool, list_entries, list_names, list_studies
from ..spool.senders import is_backlog, quiet_seconds

SETTLE_SECONDS = 2.0
"""How long a study must rest before its series are analyzed ahead of its closing."""


@dataclass(frozen=True)
class Job:
    kind: Literal["study", "delivery"]
    subject: str
    """A study's key or a ticket's name. Jobs carry nothing else, so the database holds no patient data."""
    stamp: str
    """Changes when there is something new to do."""
    closing: bool = True
    backlog: bool = False


class DueWork:
    def __init__(self, spool: Spool, settings: Settings) -> None:
        self.spool, self.settings = spool, settings
        self._listed: dict[str, tuple[int, float, bool]] = {}
        self.next_closing = math.inf
        """When the next study closes, as of the last look."""
        quiet_times = [sender.quiet_seconds for sender in settings.senders if sender.quiet_seconds is not None]
        self._shortest_wait = min(SETTLE_SECONDS, settings.quiet_seconds, *quiet_times)

    def jobs(self, now: float) -> Iterator[Job]:
        keys, self.next_closing = list_studies(self.spool.inbox), math.inf
        self._listed = {key: self._listed[key] for key in keys if key in self._listed}
        for key in keys:
            with suppress(FileNotFoundError):  # closed by another worker just now
                yield from self._study_job(key, now)
        for name in list_names(self.spool.outbox):
            with suppress(FileNotFoundError):
                if (due_ns := os.stat(self.spool.outbox / name).st_mtime_ns) / 1e9 <= now:
                    yield Job("delivery", name, str(due_ns))

    def _study_job(self, key: str, now: float) -> Iterator[Job]:
        changed_ns = os.stat(self.spool.inbox / key).st_mtime_ns
        resting = now - changed_ns / 1e9
        if resting < self._shortest_wait:
            return
        if self._listed.get(key, (0,))[0] != changed_ns:
            entries = list_entries(self.spool.inbox / key)
            self._listed[key] = changed_ns, quiet_seconds(self.settings, entries), is_backlog(entries)
        _, quiet, backlog = self._listed[key]
        if resting < quiet:
            self.next_closing = min(self.next_closing, now + quiet - resting)
        if resting >= min(quiet, SETTLE_SECONDS):
            closing = resting >= quiet
            yield Job("study", key, f"{changed_ns}-{closing}", closing, backlog)
