import threading
import time

from pacs_node.jobs.due import DueWork
from pacs_node.jobs.queue import JobQueue
from pacs_node.spool.layout import list_studies
from pacs_node.spool.senders import ANYONE, PULL
from tests.peers import wait_for
from tests.studies import localizer


def test_a_live_study_goes_ahead_of_pulled_ones_that_came_first(bench):
    arrived, ran, released = [], [], threading.Event()
    for patient, sender in (("First", PULL), ("Second", PULL), ("Live", ANYONE)):
        bench.receive(localizer(patient), sender)
        arrived += set(list_studies(bench.spool.inbox)) - set(arrived)
    jobs = {job.subject: job for job in DueWork(bench.spool, bench.settings).jobs(time.time() + 601)}
    with bench.spool.present():
        queue = JobQueue(bench.spool, bench.settings, lambda _, key: (ran.append(key), released.wait()))
        try:
            for key in arrived:
                queue.enqueue(jobs[key], 0)
                wait_for(lambda: ran)
            released.set()
            wait_for(lambda: not queue.active())
        finally:
            released.set()
            queue.close(5)
    assert ran == [arrived[0], arrived[2], arrived[1]]
