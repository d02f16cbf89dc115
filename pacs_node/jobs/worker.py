"""A worker: it turns due work into jobs, runs its share of them, and keeps the spool tidy."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from ..analyze.process import AnalysisProcess
from ..deliver.attempt import attempt
from ..errors import UserError
from ..settings import Settings
from ..spool.layout import Spool
from ..spool.retention import purge, sweep_dead_processes
from .due import DueWork
from .queue import JobQueue
from .study import advance

logger = logging.getLogger(__name__)
TICK_SECONDS = 0.1
RETRY_SECONDS = 15
PURGE_SECONDS = 600
DRAIN_SECONDS = 45


class Worker:
    def __init__(self, settings: Settings, spool: Spool) -> None:
        self.settings, self.spool = settings, spool
        self.analysis = AnalysisProcess(settings, spool.ready_lock)
        self.due = DueWork(spool, settings)
        self._enqueued: dict[str, tuple[str, int]] = {}
        self._active: set[str] = set()
        self._stopping, self._job_ended = threading.Event(), threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.analysis).start()
            self.queue = JobQueue(self.spool, self.settings, self._run)
            stack.callback(self.queue.close, DRAIN_SECONDS)
            scheduler = self._repeat(self._schedule_and_wait, 0)
            stack.callback(scheduler.join, 10)
            stack.callback(self._stopping.set)
            self._repeat(self.analysis.start, 1)
            self._repeat(lambda: sweep_dead_processes(self.spool), 60)
            self._repeat(self.queue.drop_finished, 60)
            self._repeat(lambda: purge(self.spool, self.settings.retention, time.time()), PURGE_SECONDS)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _run(self, kind: str, subject: str) -> None:
        if kind == "study":
            advance(self.spool, self.settings, self.analysis, subject)
        else:
            attempt(self.spool, self.settings, subject)
        self._job_ended.set()

    def _schedule_and_wait(self) -> None:
        """A study's closing and the delivery that follows it do not wait for the next tick."""
        self._job_ended.clear()
        self._schedule()
        self._job_ended.wait(min(TICK_SECONDS, self.due.next_closing - time.time()))

    def _schedule(self) -> None:
        """Work that is still due a round after its job ended has failed, and is enqueued again."""
        now = time.time()
        round_number = int(now // RETRY_SECONDS)
        jobs = sorted(self.due.jobs(now), key=lambda job: job.stamp)
        self._enqueued = {job.subject: self._enqueued[job.subject] for job in jobs if job.subject in self._enqueued}
        turns = {job: (job.stamp, round_number if job.closing else 0) for job in jobs}
        fresh = [job for job in jobs if self._enqueued.get(job.subject) != turns[job]]
        if fresh or self._active:  # an idle node leaves the database alone
            self._active = self.queue.active()
        for job in fresh:
            if job.subject not in self._active:
                self.queue.enqueue(job, turns[job][1])
                self._enqueued[job.subject] = turns[job]
                self._active.add(job.subject)

    def _repeat(self, task: Callable[[], None], seconds: float) -> threading.Thread:
        def loop() -> None:
            while not self._stopping.is_set():
                pause = seconds
                try:
                    task()
                except Exception as error:  # a full disk or a database that is down must not end the loop
                    pause = max(seconds, RETRY_SECONDS)
                    if isinstance(error, UserError):
                        logger.error("%s", error)
                    elif not self._stopping.is_set():
                        logger.exception("A background task failed, and will be tried again.")
                self._stopping.wait(pause)

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        return thread
