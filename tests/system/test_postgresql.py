"""A receiver and two workers on a shared spool and a real PostgreSQL."""

import getpass
import glob
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg
import pytest

from tests.peers import free_port, node_process, push, required, wait_for
from tests.studies import healthy, tumor


@pytest.fixture
def database_url():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    programs, port = Path(required(found, "PostgreSQL is not installed")).parent, free_port()
    user = "postgres" if getpass.getuser() == "root" else None  # it refuses to run as root
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(name, *arguments):
            subprocess.run(
                [programs / name, "-D", f"{folder}/db", *arguments],
                user=user,
                cwd=folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        run("initdb", "--auth=trust", "--username=node", "--no-sync")
        run("pg_ctl", "-o", f"-p {port} -k {folder} -h 127.0.0.1", "-l", f"{folder}/log", "start")
        try:
            yield f"postgresql://node@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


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
