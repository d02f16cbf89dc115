"""What the senders named in a study's files mean for it: how long to wait, and where its reports go."""

from collections.abc import Iterable, Mapping, Sequence

from ..settings import Destination, Settings
from .entries import AGAIN, ANYONE, PULL, PULL_AND_SEND, PULL_FAILED, Entry

SendTo = Sequence[str] | None
"""A sender's own destinations, or None for the common ones."""


def quiet_seconds(settings: Settings, entries: Sequence[Entry]) -> float:
    """The longest quiet time of the senders. A request does not wait, unless a live sender is at work too."""
    keys = {entry.sender for entry in entries if not entry.is_request}
    if any(entry.is_request for entry in entries):
        keys.discard(PULL)
    own_times = (sender.quiet_seconds if (sender := settings.sender(key)) else None for key in keys)
    return max((settings.quiet_seconds if seconds is None else seconds for seconds in own_times), default=0)


def is_backlog(entries: Iterable[Entry]) -> bool:
    """Pulled studies wait behind live ones."""
    return all(entry.sender in (PULL, PULL_AND_SEND, PULL_FAILED) for entry in entries)


def routes(settings: Settings, sender_keys: Iterable[str], former: Mapping[str, SendTo]) -> list[Destination]:
    """A destination that a sender names gets that sender's studies alone, unless it is marked ``all_senders``.

    A sender that has left the settings keeps the routes it had, which ``former`` gives. One that is not known there
    either gets none of its own, as it may have been meant to stay out of the PACS.
    """
    claimed = {name for sender in settings.senders for name in sender.send_to or ()}
    common = [destination.name for destination in settings.destinations if destination.name not in claimed]
    known: dict[str, SendTo] = {ANYONE: None, PULL_AND_SEND: None, **former}
    names: set[str] = set()
    for key in set(sender_keys) - {PULL, PULL_FAILED, AGAIN}:
        sender = settings.sender(key)
        send_to = sender.send_to if sender else known.get(key, ())
        names.update(common if send_to is None else send_to)
        names.update(destination.name for destination in settings.destinations if destination.all_senders)
    return [destination for destination in settings.all_destinations if destination.name in names]
