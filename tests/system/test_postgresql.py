"""A receiver and two workers on a shared spool and a real PostgreSQL."""

from contextlib import ExitStack

import psutil
import psycopg
import pytest

from pacs_node.console.users import Users
from pacs_node.database.overview import Overview
from pacs_node.errors import UserError
from pacs_node.jobs.retention import forget
from tests.peers import free_port, node_process, postgresql, push, wait_for
from tests.studies import healthy, tumor


@pytest.fixture
def database_url():
    with postgresql() as url:
        yield url


def test_two_workers_share_the_load_and_one_finishes_the_others_studies(tmp_path, database_url, pacs):
    port, logs = free_port(), [tmp_path / "first.log", tmp_path / "second.log"]
    (tmp_path / "pacs-node.toml").write_text(
        f'port = {port}\ndata_dir = "data"\nquiet_seconds = 1\ndestinations = ["{pacs.address}"]\n'
        f'database_url = "{database_url}"\n'
    )
    with ExitStack() as stack, psycopg.connect(database_url, autocommit=True) as database:

        def running_studies():
            query = "select executor_id from dbos.workflow_status where status = 'PENDING' and queue_name = 'studies'"
            return {executor for (executor,) in database.execute(query)}

        stack.enter_context(node_process(tmp_path / "receiver.log", "serve", "--no-worker", ready="Listening"))
        workers = [stack.enter_context(node_process(log, "worker")) for log in logs]
        children = [child for worker in workers for child in psutil.Process(worker.pid).children()]
        for child in children:  # each worker is held at its first study, so that both surely have one
            child.suspend()
        try:
            for number in range(6):
                push(port, (tumor if number % 2 else healthy)(f"P{number}"))
            wait_for(lambda: len(running_studies()) == 2)
        finally:
            for child in children:
                child.resume()
        wait_for(lambda: len(pacs.received) == 9 and not running_studies())
        assert all("goes to" in log.read_text() for log in logs)

        for child in children:
            child.suspend()
        try:
            for number in range(6, 9):
                push(port, healthy(f"P{number}"))
            wait_for(lambda: len(running_studies()) == 2)
            workers[0].kill()
        finally:
            for child in children:
                child.resume()
        wait_for(lambda: len(pacs.reports) == 9)
    assert "Taking over" in logs[1].read_text()
    assert sorted(report.PatientID for report in pacs.reports) == [f"SAMPLE-P{number}" for number in range(9)]
    assert pacs.headlines.count("Tumor suspected") == 3


def test_a_node_that_is_given_a_database_url_takes_its_records_along(bench, database_url, pacs):
    Users(bench.store).set_password("admin", "a long enough password")
    pacs.stop()
    key = bench.receive(tumor()).wait().purge(days=8).record.key
    pacs.start()
    bench.restart(destinations=[pacs.destination], database_url=database_url).receive(
        healthy() + healthy("Next")
    ).wait()
    assert (sorted(pacs.headlines), Users(bench.store).names()) == (["No tumor detected", "Tumor suspected"], ["admin"])
    assert not (bench.spool.root / "node.sqlite").exists()
    forget(bench.purge(days=40).store, key)
    with bench.store.reading() as session:
        assert [row.verdict for row in Overview(bench.store, session).worklist(None, None, 0, 9)] == [
            "no_tumor_detected"
        ]
    with pytest.raises(UserError, match="another database"):
        bench.restart()
