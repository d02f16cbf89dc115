"""A node whose jobs the test runs by hand, on a clock that the test moves."""

import time

from pydicom import dcmread
from sqlalchemy import select
from sqlalchemy.orm import joinedload

from pacs_node.database.nodes import Presence
from pacs_node.database.results import Blobs, load_result
from pacs_node.database.tables import Delivery, Report, Study
from pacs_node.deliver.attempt import attempt, retry_seconds
from pacs_node.jobs.retention import purge
from pacs_node.jobs.study import advance
from pacs_node.jobs.watch import InboxWatch
from pacs_node.receive.upload import Intake, Origin, Upload
from pacs_node.settings import Settings
from pacs_node.spool.entries import ANYONE
from pacs_node.upgrade.opening import open_store
from tests.peers import free_port
from tests.studies import encoded


class Bench:
    def __init__(self, folder, analysis, **settings):
        self.folder, self.analysis, self.now = folder, analysis, 0.0
        self.restart(**settings)

    def restart(self, **settings):
        """Forget all that is not stored, and take other settings."""
        self.settings = Settings(data_dir=self.folder, port=free_port(), **settings)
        self.store = open_store(self.settings)
        self.spool, self._tried_at = self.store.spool, {}
        self.watch, self.intake = InboxWatch(self.spool, self.settings), Intake(self.spool, self.settings.limits)
        with Presence(self.store, None) as presence:
            presence.beat()
        return self

    def upload(self, content, sender=ANYONE):
        upload = Upload(self.intake, Origin(sender, "SCANNER", "127.0.0.1"))
        upload.write(content)
        return upload

    def receive(self, images, sender=ANYONE):
        for image in images:
            assert self.upload(encoded(image), sender).finish().code == 0
        return self

    def refuse(self, images):
        """Offer images while the disk is nearly full."""
        self.intake.has_room = lambda: False
        assert {self.upload(encoded(image)).finish().code for image in images} == {0xA700}
        del self.intake.has_room
        return self

    def abort(self, image):
        self.upload(encoded(image)[:-1000]).abandon()
        return self

    def wait(self, seconds=601):
        """Let time pass, then do all the work that is due."""
        self.watch.look(self.now)
        self.now += seconds
        for study in list(self.watch.due(self.now)):
            advance(self.store, self.analysis, study.key, study.listing if study.is_quiet(self.now) else None)
            study.analyzed = True
        return self.deliver()

    def deliver(self):
        with self.store.reading() as session:
            pending = session.scalars(select(Delivery).where(Delivery.state == "pending").order_by(Delivery.id)).all()
        for delivery in pending:
            if self.now >= self._tried_at.get(delivery.id, -1e9) + retry_seconds(
                self.settings.delivery, delivery.failures
            ):
                attempt(self.store, delivery.id)
                self._tried_at[delivery.id] = self.now
        return self

    def purge(self, days):
        purge(self.store, time.time() + days * 86_400)
        return self

    @property
    def records(self):
        return read_records(self.store)

    @property
    def record(self):
        (record,) = self.records
        return record

    @property
    def result(self):
        record = self.record
        return load_result(record, Blobs(self.spool, record.key))

    @property
    def report(self):
        return dcmread(self.spool.report_folder(self.record.key, len(self.record.reports)) / "sr.dcm")


def read_records(store):
    whole = (joinedload(Study.findings), joinedload(Study.reports).joinedload(Report.deliveries))
    with store.reading() as session:
        return session.scalars(select(Study).options(*whole)).unique().all()


def stored_in(folder, **settings):
    """The store of a node that runs in another process."""
    return open_store(Settings(data_dir=folder, **settings))


def is_idle(store):
    pending = any(delivery.state == "pending" for record in read_records(store) for delivery in record.deliveries)
    return not pending and not list(store.spool.inbox.iterdir())
