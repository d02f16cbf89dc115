"""Which nodes run on the data directory. Each shows that it lives by updating its row."""

import logging
import os
import socket
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from sqlalchemy import delete, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from monai_bundle.interface import Bundle, digest

from ..errors import UserError
from ..logs import describe, warn_once_a_minute
from .store import Store
from .tables import Node, Route

logger = logging.getLogger(__name__)
BEAT_SECONDS = 5
SILENT_SECONDS = 30
"""A node on another machine that has not updated its row for this long counts as stopped."""
SHARED_BY_WORKERS = ("aet", "destinations", "quiet_seconds", "min_age_years", "retention")
MACHINE = f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"


def _process(pid: int) -> str | None:
    """A live process's id and the tick at which it started, which a later process with the same id does not share."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if state == "Z" else f"{pid} {fields[18]}"


def has_exited(node: Node) -> bool:
    """Known at once for a node on this machine."""
    return node.machine == MACHINE and _process(int(node.process.split()[0])) != node.process


def running_nodes(session: Session) -> list[Node]:
    """Those that have updated their row lately, and are not known to have exited."""
    nodes = session.scalars(select(Node))
    return [node for node in nodes if not has_exited(node) and abs(time.time() - node.seen_at) < SILENT_SECONDS]


class Presence:
    """This process's row. ``bundle`` is a worker's, and None for a node that only receives."""

    def __init__(self, store: Store, bundle: Bundle | None) -> None:
        self.store, self.id = store, store.spool.process_id
        settings = store.settings.model_dump(mode="json")
        self._settings = {name: digest(settings[name]) for name in ("senders", *(SHARED_BY_WORKERS if bundle else ()))}
        self._settings |= {"bundle": bundle.digest} if bundle else {}
        self._is_ready, self._problem = False, None
        self._has_joined = False
        self._leaving, self._turn = threading.Event(), threading.Lock()
        self._last_change: dict[str, tuple[float, float]] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self._keep_beating, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._leaving.set()
        try:
            with self._turn:
                self.remove([self.id])
        except SQLAlchemyError as error:
            logger.warning("The database did not take this node's leave (%s).", describe(error))

    def beat(self) -> None:
        """The first beat joins the other nodes, and is refused if their settings differ."""
        with self._turn, self.store.writing("nodes") as session:
            if self._leaving.is_set():
                return
            if not self._has_joined:
                self._join(session)
            session.merge(
                Node(
                    id=self.id,
                    machine=MACHINE,
                    process=_process(os.getpid()),
                    seen_at=time.time(),
                    settings=self._settings,
                    is_ready=self._is_ready,
                    problem=self._problem,
                )
            )
        self._has_joined = True

    def announce(self, is_ready: bool, problem: str | None) -> None:
        """Tell the health check whether this worker can analyze, and what holds it up."""
        if (is_ready, problem) != (self._is_ready, self._problem):
            self._is_ready, self._problem = is_ready, problem  # type: ignore[assignment]
            self.beat()

    def others(self) -> tuple[list[str], list[str]]:
        """The nodes that live, and those that have stopped. Silence is timed here, so clocks need not agree."""
        with self.store.reading() as session:
            nodes = session.scalars(select(Node)).all()
        now, earlier = time.monotonic(), self._last_change
        self._last_change = {
            node.id: earlier[node.id] if earlier.get(node.id, (None,))[0] == node.seen_at else (node.seen_at, now)
            for node in nodes
        }
        silent = [node for node in nodes if now - self._last_change[node.id][1] > SILENT_SECONDS]
        dead = [node.id for node in nodes if has_exited(node) or (node.machine != MACHINE and node in silent)]
        return [node.id for node in nodes if node.id not in dead], dead

    def remove(self, ids: Sequence[str]) -> None:
        with self.store.writing("nodes") as session:
            session.execute(delete(Node).where(Node.id.in_(ids)))

    def _join(self, session: Session) -> None:
        for node in running_nodes(session):
            if differing := [name for name, ours in self._settings.items() if node.settings.get(name, ours) != ours]:
                raise UserError(
                    f"A node on {node.machine.split()[0]} (process {node.process.split()[0]}) uses this data directory "
                    f"with other settings: {', '.join(differing)}. Stop it, or give both the same settings."
                )
        for sender in self.store.settings.senders:
            session.merge(Route(sender_key=sender.key, send_to=sender.send_to and list(sender.send_to)))

    def _keep_beating(self) -> None:
        while not self._leaving.wait(BEAT_SECONDS):
            try:
                self.beat()
            except UserError as error:
                warn_once_a_minute(str(error))
            except SQLAlchemyError as error:
                warn_once_a_minute(f"The database cannot be written ({describe(error)}).")
