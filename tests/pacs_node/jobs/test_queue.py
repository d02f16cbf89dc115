import threading
from contextlib import contextmanager

from pacs_node.jobs.queue import JobQueue
from tests.peers import wait_for


@contextmanager
def running_queue(bench, advance):
    queue = JobQueue(bench.store, advance, lambda _: None, lambda: None)
    try:
        yield queue
    finally:
        queue.close(5)


def test_a_live_study_goes_ahead_of_pulled_ones_and_none_has_two_jobs(bench):
    ran, released = [], threading.Event()
    with running_queue(bench, lambda key, _: (ran.append(key), released.wait(60))) as queue:
        for key, is_backlog in (("first", True), ("second", True), ("live", False), ("first", False)):
            queue.enqueue_study(key, None, is_backlog, 0)
            wait_for(lambda: ran)
        released.set()
        wait_for(lambda: not queue.active([]))
    assert ran == ["first", "live", "second"]


def test_a_failed_step_is_retried_and_its_message_is_not_stored(bench):
    errors = [ValueError("Planted" + "name")] * 2

    def advance(*_):
        if errors:
            raise errors.pop()

    with running_queue(bench, advance) as queue:
        queue.enqueue_study("key", None, False, 0)
        wait_for(lambda: not queue.active([]))
    assert errors == []
    assert not any(b"Plantedname" in path.read_bytes() for path in bench.spool.root.glob("queue.sqlite*"))


def test_a_wait_that_was_set_before_the_clock_stepped_back_is_cut_and_a_damaged_queue_is_rebuilt(bench):
    (bench.spool.root / "queue.sqlite").write_bytes(b"damaged" * 1000)
    ran = []
    with running_queue(bench, lambda key, _: ran.append(key)) as queue:
        queue.enqueue_study("key", None, False, delay_seconds=86_400)
        queue.limit_delay(queue.active([])["key"], 0)
        assert wait_for(lambda: ran) == ["key"]
