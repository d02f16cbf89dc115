"""A node whose jobs the test runs by hand, on a clock that the test moves."""

import time

from pydicom import dcmread

from pacs_node.deliver.attempt import attempt
from pacs_node.jobs.due import DueWork
from pacs_node.jobs.study import advance
from pacs_node.settings import Settings
from pacs_node.spool.layout import Spool, list_studies
from pacs_node.spool.retention import purge
from pacs_node.spool.senders import ANYONE
from pacs_node.spool.upload import Intake, Origin, Upload
from tests.peers import age, free_port
from tests.studies import encoded


class Bench:
    def __init__(self, folder, analysis, **settings):
        self.settings = Settings(data_dir=folder, port=free_port(), **settings)
        self.spool, self.analysis = Spool(folder), analysis

    def receive(self, images, sender=ANYONE):
        intake = Intake(self.spool, self.settings.limits)
        for image in images:
            upload = Upload(intake, Origin(sender, "SCANNER", "127.0.0.1"))
            upload.write(encoded(image))
            assert upload.finish().code == 0
        return self

    def wait(self, seconds=601):
        """Let time pass, then do all the work that is due."""
        for path in (*self.spool.inbox.iterdir(), *self.spool.outbox.iterdir(), *self.spool.root.glob("i*/*/*.dcm")):
            age(path, seconds)
        for kind in ("study", "delivery"):
            for job in list(DueWork(self.spool, self.settings).jobs(time.time())):
                if job.kind == kind == "study":
                    advance(self.spool, self.settings, self.analysis, job.subject)
                elif job.kind == kind:
                    attempt(self.spool, self.settings, job.subject)
        return self

    def purge(self, days):
        purge(self.spool, self.settings.retention, time.time() + days * 86_400)

    @property
    def records(self):
        return [self.spool.read_record(key) for key in list_studies(self.spool.records)]

    @property
    def record(self):
        (record,) = self.records
        return record

    @property
    def outcome(self):
        return self.record.outcome

    @property
    def report(self):
        return dcmread(self.spool.report_folder(self.record.key, len(self.record.reports)) / "sr.dcm")
