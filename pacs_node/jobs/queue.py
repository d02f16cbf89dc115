"""The DBOS queue. It decides who runs a job; what is due comes from the spool, so its database can be thrown away."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from dbos import DBOS, SetEnqueueOptions, SetWorkflowID
from dbos import error as dbos_error
from sqlalchemy.exc import SQLAlchemyError

from ..digests import digest
from ..errors import UserError
from ..settings import Settings
from ..spool.layout import FORMAT, Spool
from ..spool.locks import hold_lock
from .due import Job

logger = logging.getLogger(__name__)
STUDIES, ORPHANS = "studies", "deliveries"
ACTIVE, FINISHED = ["ENQUEUED", "PENDING"], ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
LIVE_PRIORITY, BACKLOG_PRIORITY = 1, 2


class JobQueue:
    """One study at a time for each worker, and one delivery at a time for each destination."""

    def __init__(self, spool: Spool, settings: Settings, run: Callable[[str, str], None]) -> None:
        self.spool = spool
        self.queues = {STUDIES, ORPHANS, *(f"{ORPHANS}-{digest(d.name)[:8]}" for d in settings.all_destinations)}
        url = (
            settings.database_url.get_secret_value()
            if settings.database_url
            else f"sqlite:///{spool.root}/queue.sqlite"
        )
        DBOS(
            config={
                "name": "pacs-node",
                "system_database_url": url,
                "application_version": f"format-{FORMAT}",
                "executor_id": spool.process_id,
                "log_level": "CRITICAL",
            }
        )

        @DBOS.workflow(name="job")
        def workflow(kind: str, subject: str) -> None:
            try:
                run(kind, subject)
            except Exception:  # caught here, or DBOS would store it, message and all
                logger.exception("The %s job %s failed, and will be tried again.", kind, subject)

        self.workflow = workflow
        try:
            with hold_lock(spool.locks / "database"):  # two first starts must not both create the tables
                DBOS.listen_queues(sorted(self.queues))
                DBOS.launch()
                for name in self.queues:
                    DBOS.register_queue(name, worker_concurrency=1, polling_interval_sec=2)
        except (SQLAlchemyError, dbos_error.DBOSException) as error:
            self.close(0)
            fix = "Check database_url" if settings.database_url else f"{spool.root}/queue.sqlite can safely be deleted"
            raise UserError(f"Cannot open the queue's database ({type(error).__name__}). {fix}.") from None

    def active(self) -> set[str]:
        """The subjects that have a job waiting or running. Jobs of dead workers are put back in their queues."""
        jobs = DBOS.list_workflows(status=ACTIVE, load_input=False, load_output=False)
        running = {job.executor_id for job in jobs if job.status == "PENDING" and job.executor_id}
        if dead := [executor for executor in running if not self.spool.is_alive(executor)]:
            logger.warning("Taking over the jobs of %d stopped worker(s).", len(dead))
            DBOS.recover_workflows(dead)
        if stranded := [
            job.workflow_id for job in jobs if job.status == "ENQUEUED" and job.queue_name not in self.queues
        ]:
            DBOS.delete_workflows(stranded)  # their destination has left the settings
        for name in self.queues & {job.queue_name for job in jobs if job.status == "ENQUEUED"}:
            DBOS.wake_queue(name)
        return {job.workflow_id.partition(":")[0] for job in jobs}

    def enqueue(self, job: Job, round_number: int) -> None:
        """Workers that see the same due work derive the same id, so it runs once a round."""
        own_queue = f"{ORPHANS}-{job.subject.partition('-')[2]}"
        name = STUDIES if job.kind == "study" else own_queue if own_queue in self.queues else ORPHANS
        with (
            SetWorkflowID(f"{job.subject}:{job.stamp}:{round_number}"),
            SetEnqueueOptions(priority=BACKLOG_PRIORITY if job.backlog else LIVE_PRIORITY),
        ):
            DBOS.enqueue_workflow(name, self.workflow, job.kind, job.subject)
        DBOS.wake_queue(name)

    def drop_finished(self) -> None:
        cutoff = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(time.time() - 60))
        while jobs := DBOS.list_workflows(
            status=FINISHED, end_time=cutoff, limit=500, load_input=False, load_output=False
        ):
            DBOS.delete_workflows([job.workflow_id for job in jobs])

    def close(self, drain_seconds: int) -> None:
        with suppress(SQLAlchemyError):
            DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=drain_seconds)
