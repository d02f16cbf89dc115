"""A worker: it turns due work into jobs, runs its share of them, and keeps the data directory tidy."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from ..analyze.process import AnalysisProcess
from ..database.nodes import Presence
from ..database.store import Store
from ..database.tables import Delivery, Report, Study
from ..deliver.attempt import attempt, retry_seconds
from ..errors import DeviceError, UserError
from ..logs import describe
from .queue import JobQueue, delivery_subject
from .retention import purge
from .study import advance
from .watch import InboxWatch

logger = logging.getLogger(__name__)
TICK_SECONDS = 0.1
QUICK_TICK_SECONDS = 0.005
DATABASE_SECONDS = 1.0
"""How often an idle worker looks for deliveries that a command or another worker has queued."""
RETRY_SECONDS = 10
LONGEST_STUDY_RETRY_SECONDS = 30
PURGE_SECONDS = 600
DRAIN_SECONDS = 45


class Worker:
    def __init__(self, store: Store, presence: Presence) -> None:
        self.store, self.presence = store, presence
        self.process = AnalysisProcess(store.settings)
        self.watch = InboxWatch(store.spool, store.settings)
        self._faults: dict[str, str] = {}
        """What holds up each kind of work, for the health check."""
        self._dispatched_at = 0.0
        self._stopping, self._job_ended = threading.Event(), threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.process)
            with suppress(DeviceError), self._noting_faults("the device"):  # studies wait, and it is tried again
                self.process.start()
            self.queue = JobQueue(self.store, self._advance, self._attempt, self._job_ended.set)
            stack.callback(self.queue.close, DRAIN_SECONDS)
            self._announce()
            stack.callback(self._repeat("scheduling", self._schedule, 0).join, 10)
            stack.callback(self._stopping.set)
            self._repeat("the device", self.process.start, 1)
            self._repeat("the health check", self._announce, 0.5)
            self._repeat("tidying", self._tidy, 60)
            self._repeat("purging", lambda: purge(self.store, time.time()), PURGE_SECONDS)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _advance(self, key: str, quiet_listing: str | None) -> None:
        try:
            with self._noting_faults(f"study {key}"):
                advance(self.store, self.process, key, quiet_listing)
        except Exception as error:
            if not quiet_listing and (study := self.watch.studies.get(key)):
                study.analyzed, study.jobs_in_vain = False, study.jobs_in_vain + 1
            if not isinstance(error, OSError | SQLAlchemyError | UserError) and not self._stopping.is_set():
                self.store.mark_damaged(key)
            raise

    def _attempt(self, delivery_id: int) -> None:
        with self._noting_faults("delivering"):
            attempt(self.store, delivery_id)

    def _schedule(self) -> None:
        """A study's closing and the delivery that follows it do not wait for the next tick."""
        started, job_ended = time.monotonic(), self._job_ended.is_set()
        self._job_ended.clear()
        self.watch.look(started)
        is_new = any(study.was_quiet != study.is_quiet(started) for study in self.watch.due(started))
        if job_ended or is_new or started - self._dispatched_at >= DATABASE_SECONDS:
            self._dispatch()
        now = time.monotonic()
        self._stopping.wait(max(QUICK_TICK_SECONDS, now - started))  # a long backlog must not take a whole core
        self._job_ended.wait(min(TICK_SECONDS, self.watch.seconds_to_next_closing(now)))

    def _dispatch(self) -> None:
        """Give a job to all that is due and has none. If it has had one that failed, the new one waits first."""
        self._dispatched_at = time.monotonic()
        active = self.queue.active(alive=self.presence.others()[0])
        if any(map(self.queue.is_ending, active.values())):
            self._job_ended.set()
        self.watch.look(now := time.monotonic())
        for study in self.watch.due(now):
            study.was_quiet = study.is_quiet(now)
            if study.key in active:
                self.queue.limit_delay(active[study.key], LONGEST_STUDY_RETRY_SECONDS)
                continue
            delay_seconds = min(2 ** min(study.jobs_in_vain, 10) - 1, LONGEST_STUDY_RETRY_SECONDS)
            self.queue.enqueue_study(
                study.key, study.listing if study.is_quiet(now) else None, study.is_backlog, delay_seconds
            )
            study.analyzed, study.jobs_in_vain = True, study.jobs_in_vain + study.is_quiet(now)
        pending = select(Delivery.id, Delivery.destination, Delivery.failures, Report.study_key).join(Delivery.report)
        pending = pending.join(Report.study).where(Delivery.state == "pending", Study.closed_at.is_not(None))
        with self.store.reading() as session:
            deliveries = session.execute(pending.order_by(Delivery.id)).all()
        for delivery_id, destination, failures, key in deliveries:
            delay_seconds = retry_seconds(self.store.settings.delivery, failures)
            if job := active.get(delivery_subject(delivery_id)):
                self.queue.limit_delay(job, delay_seconds)
            elif key not in self.watch.studies:
                self.queue.enqueue_delivery(delivery_id, destination, delay_seconds)

    def _announce(self) -> None:
        closed = [
            work for work in list(self._faults) if work.startswith("study ") and work[6:] not in self.watch.studies
        ]
        for work in closed:
            self._faults.pop(work, None)
        problems = sorted(set(self._faults.copy().values()))
        if overdue := self.watch.overdue(time.monotonic()):
            limit_seconds = self.store.settings.delivery.overdue_seconds
            problems.append(f"{overdue} study(ies) not closed {limit_seconds:g} s after their quiet time")
        self.presence.announce(self.process.is_ready, "; ".join(problems) or None)

    def _tidy(self) -> None:
        alive, dead = self.presence.others()
        self.store.spool.sweep_scratch(dead, alive)
        self.presence.remove(dead)
        self.queue.drop_finished()

    @contextmanager
    def _noting_faults(self, work: str) -> Iterator[None]:
        """Log a failure, and have the health check fail until the same work has succeeded."""
        try:
            yield
        except Exception as error:
            if self._stopping.is_set():
                raise
            is_plain = isinstance(error, UserError | OSError | SQLAlchemyError)
            cause = str(error).rstrip(".") if isinstance(error, UserError) else describe(error)
            if self._faults.get(work) != (fault := f"work waits: {cause}"):
                logger.error("%s: %s. It will be tried again.", work.capitalize(), cause, exc_info=not is_plain)
            self._faults[work] = fault
            raise
        self._faults.pop(work, None)

    def _repeat(self, work: str, task: Callable[[], None], seconds: float) -> threading.Thread:
        def loop() -> None:
            while not self._stopping.is_set():
                pause = min(max(seconds, 1) * 3, RETRY_SECONDS)
                with suppress(Exception), self._noting_faults(work):  # a full disk must not end the loop
                    task()
                    pause = seconds
                self._stopping.wait(pause)

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        return thread
