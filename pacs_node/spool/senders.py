"""What the senders named in a study's files mean for it: how long to wait, and where its reports go."""

from collections.abc import Iterable, Sequence

from ..settings import Destination, Settings
from .layout import AGAIN, REQUEST, Entry

ANYONE = "anyone"
"""The sender while the settings list none."""
PULL, PULL_AND_SEND = "pull", "pullsend"
"""Stand-ins for a sender: ``pacs-node pull``, and the same with --send."""


def quiet_seconds(settings: Settings, entries: Sequence[Entry]) -> float:
    """The longest quiet time of the senders. A request does not wait, unless a live sender is at work too."""
    keys = {entry.sender for entry in entries if entry.series != REQUEST}
    if any(entry.series == REQUEST for entry in entries):
        keys.discard(PULL)
    senders = map(settings.sender, keys)
    return max(
        (settings.quiet_seconds if s is None or s.quiet_seconds is None else s.quiet_seconds for s in senders),
        default=0,
    )


def is_backlog(entries: Iterable[Entry]) -> bool:
    return all(entry.sender in (PULL, PULL_AND_SEND) for entry in entries)


def routes(settings: Settings, sender_keys: Iterable[str]) -> list[Destination]:
    """A destination that a sender names gets that sender's studies alone, unless it is marked ``all_senders``."""
    claimed = {name for sender in settings.senders for name in sender.send_to or ()}
    common = {d.name for d in settings.destinations if d.name not in claimed}
    names: set[str] = set()
    for key in set(sender_keys) - {PULL, AGAIN}:
        sender = settings.sender(key)
        names |= common if sender is None or sender.send_to is None else set(sender.send_to)
        names |= {destination.name for destination in settings.destinations if destination.all_senders}
    return [destination for destination in settings.all_destinations if destination.name in names]
