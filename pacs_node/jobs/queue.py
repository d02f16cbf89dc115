"""The DBOS queues. They retry jobs, time the waits, run one job at a time for each subject, and recover them.

Jobs carry only ids. What is due follows from the inbox and the database, so the queues can be rebuilt from nothing.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Collection
from contextlib import closing, nullcontext, suppress
from pathlib import Path

from dbos import DBOS, SetEnqueueOptions, WorkflowStatus
from dbos import error as dbos_error
from sqlalchemy.exc import SQLAlchemyError

from monai_bundle.interface import digest

from ..database.engine import postgresql_url
from ..database.store import Store
from ..errors import DatabaseError
from ..logs import describe
from ..spool.layout import FORMAT

logger = logging.getLogger(__name__)
VERSION = f"format-{FORMAT}"
STUDIES, OTHER_DELIVERIES = "studies", "deliveries"
ACTIVE = ["DELAYED", "ENQUEUED", "PENDING"]
FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
LIVE_PRIORITY, BACKLOG_PRIORITY = 1, 2
STEP_RETRIES = {"retries_allowed": True, "max_attempts": 3, "interval_seconds": 0.5, "backoff_rate": 2.0}
"""A sleeping retry holds its queue's slot, so these are short. A job that still fails is enqueued with a delay."""
STRANDED_SECONDS = 5
BARE = {"load_input": False, "load_output": False}


class JobError(Exception):
    """Stands for any failure of a step. DBOS stores it, and the real one's message might quote a header."""


class JobQueue:
    """One study at a time for each worker, and one delivery at a time for each destination and worker."""

    def __init__(
        self,
        store: Store,
        advance: Callable[[str, str | None], None],
        attempt: Callable[[int], None],
        on_end: Callable[[], None],
    ) -> None:
        self.executor = store.spool.process_id
        self.queues = {STUDIES, OTHER_DELIVERIES, *(_delivery_queue(d.name) for d in store.settings.all_destinations)}
        self._running: set[str | None] = set()
        self._idle_since: dict[str, float] = {}
        url, path = postgresql_url(store.settings), store.spool.root / "queue.sqlite"
        DBOS(
            config={
                "name": "pacs-node",
                "system_database_url": url.render_as_string(hide_password=False) if url else f"sqlite:///{path}",
                "application_version": VERSION,
                "executor_id": self.executor,
                "log_level": "CRITICAL",
            }
        )
        self._study = self._workflow("study", advance, on_end)
        self._delivery = self._workflow("delivery", attempt, on_end)
        try:
            # Two first starts must not both create the tables. On PostgreSQL, DBOS sees to that itself.
            with nullcontext() if url else store.writing("queue"):
                if not url:
                    _discard_if_damaged(path)
                DBOS.listen_queues(sorted(self.queues))
                DBOS.launch()
                for name in self.queues:
                    DBOS.register_queue(name, worker_concurrency=1, polling_interval_sec=2, on_conflict="always_update")
        except (SQLAlchemyError, dbos_error.DBOSException) as error:
            self.close(0)
            raise DatabaseError(f"Cannot open the queue's tables ({describe(error)}). Check the database.") from None

    def _workflow(self, name: str, work: Callable[..., None], on_end: Callable[[], None]) -> Callable[..., None]:
        @DBOS.step(name=f"run_{name}", **STEP_RETRIES)  # type: ignore[arg-type]
        def step(*ids: object) -> None:
            try:
                work(*ids)
            except Exception:
                raise JobError from None

        @DBOS.workflow(name=name)
        def workflow(*ids: object) -> None:
            workflow_id = DBOS.workflow_id
            self._running.add(workflow_id)
            try:
                step(*ids)
            finally:
                self._running.discard(workflow_id)
                on_end()

        return workflow

    def active(self, alive: Collection[str]) -> dict[str, WorkflowStatus]:
        """The job that waits or runs for each subject. Those of workers that are not ``alive`` are taken over."""
        jobs = DBOS.list_workflows(status=ACTIVE, **BARE)  # type: ignore[arg-type]
        useless = {job.workflow_id for job in jobs if job.app_version != VERSION or self._is_lost(job)}
        self._idle_since = {
            job.workflow_id: self._idle_since[job.workflow_id] for job in jobs if job.workflow_id in self._idle_since
        }
        if useless:
            DBOS.delete_workflows(list(useless))
        jobs = [job for job in jobs if job.workflow_id not in useless]
        running = {job.executor_id for job in jobs if job.status == "PENDING" and job.executor_id}
        if dead := [executor for executor in running if executor != self.executor and executor not in alive]:
            logger.warning("Taking over the jobs of %d stopped worker(s).", len(dead))
            DBOS.recover_workflows(dead)
        for name in self.queues & {job.queue_name for job in jobs if job.status == "ENQUEUED"}:
            DBOS.wake_queue(name)
        return {job.deduplication_id or "": job for job in jobs}

    def is_ending(self, job: WorkflowStatus) -> bool:
        """Whether DBOS has yet to note that one of this worker's jobs is over."""
        return job.workflow_id in self._idle_since

    def _is_lost(self, job: WorkflowStatus) -> bool:
        """Its destination has left the settings, or it ended here while DBOS could not write that down."""
        if job.status != "PENDING":
            return job.queue_name not in self.queues
        if job.executor_id != self.executor or job.workflow_id in self._running:
            self._idle_since.pop(job.workflow_id, None)
            return False
        return time.monotonic() - self._idle_since.setdefault(job.workflow_id, time.monotonic()) > STRANDED_SECONDS

    def enqueue_study(self, key: str, quiet_listing: str | None, is_backlog: bool, delay_seconds: float) -> None:
        """Unless the study has a job already."""
        priority = BACKLOG_PRIORITY if is_backlog else LIVE_PRIORITY
        self._enqueue(STUDIES, key, priority, delay_seconds, self._study, key, quiet_listing)

    def enqueue_delivery(self, delivery_id: int, destination: str, delay_seconds: float) -> None:
        """Unless the delivery has a job already."""
        name = _delivery_queue(destination) if _delivery_queue(destination) in self.queues else OTHER_DELIVERIES
        self._enqueue(name, delivery_subject(delivery_id), LIVE_PRIORITY, delay_seconds, self._delivery, delivery_id)

    def _enqueue(
        self, queue: str, subject: str, priority: int, delay_seconds: float, workflow: Callable[..., None], *ids: object
    ) -> None:
        options = SetEnqueueOptions(deduplication_id=subject, priority=priority, delay_seconds=delay_seconds or None)
        with suppress(dbos_error.DBOSQueueDeduplicatedError), options:  # another worker was first
            DBOS.enqueue_workflow(queue, workflow, *ids)
        DBOS.wake_queue(queue)

    def limit_delay(self, job: WorkflowStatus, seconds: float) -> None:
        """Have a job wait no longer than that from now. It may have been set before the clock stepped back."""
        if job.status == "DELAYED" and (job.delay_until_epoch_ms or 0) / 1000 > time.time() + seconds + 1:
            DBOS.set_workflow_delay(job.workflow_id, delay_seconds=seconds)

    def drop_finished(self) -> None:
        while jobs := DBOS.list_workflows(status=FINISHED, limit=500, **BARE):  # type: ignore[arg-type]
            DBOS.delete_workflows([job.workflow_id for job in jobs])

    def close(self, drain_seconds: int) -> None:
        """Give the jobs in hand that long to finish."""
        with suppress(SQLAlchemyError):
            DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=drain_seconds)


def delivery_subject(delivery_id: int) -> str:
    """A delivery's name among the active jobs."""
    return f"delivery-{delivery_id}"


def _delivery_queue(destination: str) -> str:
    return f"{OTHER_DELIVERIES}-{digest(destination)[:8]}"


def _discard_if_damaged(path: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            is_sound = connection.execute("PRAGMA quick_check").fetchone() == ("ok",)
    except sqlite3.OperationalError:  # locked or full, which is no damage
        return
    except sqlite3.DatabaseError:
        is_sound = False
    if not is_sound:
        logger.warning("%s is damaged, and is rebuilt.", path)
        for file in path.parent.glob(f"{path.name}*"):
            file.unlink()
