"""``pacs-node serve`` as a process: killed, stopped and watched."""

import json
import os
import re
import resource
import signal
import sqlite3
from contextlib import closing, suppress

import psutil
import pytest
import requests

from pacs_node.database.overview import problems
from pacs_node.spool.entries import study_key
from tests.bench import is_idle, stored_in
from tests.peers import PACS_NODE, connect, contexts_for, free_port, node_process, program, push, run_cli, wait_for
from tests.studies import healthy, tumor

PRIVATE = {"PatientName": "Plantedname^Test", "PatientID": "PLANTED-ID", "PatientBirthDate": "19510203"}


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def serve(tmp_path, port, pacs):
    (tmp_path / "pacs-node.toml").write_text(
        f'port = {port}\ndata_dir = "data"\nquiet_seconds = 1\ndestinations = ["{pacs.address}"]\n'
        "[delivery]\nfirst_retry_seconds = 0.2\nlongest_retry_seconds = 1\n"
    )
    return lambda *flags, **options: node_process(tmp_path / "node.log", "serve", *flags, **options)


def analysis_child(node):
    children = psutil.Process(node.pid).children()
    with suppress(psutil.NoSuchProcess):  # one that was just killed
        return next((child for child in children if "spawn_main" in " ".join(child.cmdline())), None)


def running_studies(data):
    with closing(sqlite3.connect(data / "queue.sqlite")) as queue:
        query = "select deduplication_id from workflow_status where status = 'PENDING' and queue_name = 'studies'"
        return [key for (key,) in queue.execute(query)]


def test_kill_9_with_the_pacs_off_loses_and_doubles_nothing(serve, port, pacs, tmp_path):
    pacs.stop()
    with serve() as node:
        assert set(push(port, tumor("Queued"))) == {0}
        wait_for(lambda: "Next try" in (tmp_path / "node.log").read_text())
        child = analysis_child(node)
        child.suspend()  # so that the next study's job is caught running
        assert set(push(port, healthy("Running"))) == {0}
        wait_for(lambda: running_studies(tmp_path / "data") == [study_key(healthy("Running")[0].StudyInstanceUID)])
        node.kill()
        child.resume()
        wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    pacs.start()
    with serve():
        wait_for(lambda: len(pacs.received) >= 3 and is_idle(stored_in(tmp_path / "data")))
        assert "Taking over" in (tmp_path / "node.log").read_text()
        assert "2 delivered" in run_cli("status").stdout
        assert sorted(pacs.headlines) == ["No tumor detected", "Tumor suspected"]

        study = pacs.reports[0].StudyInstanceUID
        assert run_cli("resend", study).returncode == 0
        wait_for(lambda: len(pacs.reports) == 3)
        assert pacs.reports[2] == pacs.reports[0]
        assert json.loads(run_cli("status", study).stdout)["outcome"]["study_uid"] == study
        second = run_cli("serve", "--port", free_port(), "--send-to", "OTHER@127.0.0.1:1")
        assert second.returncode == 1 and "other settings: destinations" in second.stderr
        assert run_cli("forget", study).returncode == 0
        assert "no study" in run_cli("resend", study).stderr


def test_the_analysis_process_comes_back_and_sigterm_drains(serve, port, pacs, tmp_path):
    with serve() as node:
        store, first = stored_in(tmp_path / "data"), analysis_child(node)
        first.kill()
        wait_for(lambda: analysis_child(node) not in (first, None) and not problems(store))
        push(port, healthy())
        assert wait_for(lambda: pacs.headlines) == ["No tumor detected"]

        images = tumor("Draining")
        with connect(port, contexts_for(images)) as association:
            node.send_signal(signal.SIGTERM)
            assert {association.send_c_store(image).get("Status") for image in images} == {0}
        assert node.wait(60) == 0
    assert len(list(store.spool.root.glob("i*/*/*.dcm"))) == 36 + 25
    assert "Traceback" not in (tmp_path / "node.log").read_text()


def test_a_whole_run_reaches_only_its_peers_and_leaks_no_patient_data(serve, port, pacs, tmp_path):
    trace = tmp_path / "trace"
    launcher = [
        program("strace"),
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendmsg,sendmmsg,sendto",
        "-s",
        "0",
        "-o",
        trace,
        *PACS_NODE,
    ]
    # A first start, with nothing cached. OpenVINO's usage reporting would keep quiet if it saw CI.
    environment = {name: value for name, value in os.environ.items() if name != "CI"} | {
        "XDG_CACHE_HOME": str(tmp_path / "cache")
    }
    with serve(launcher=launcher, env=environment) as tracer:
        (node,) = psutil.Process(tracer.pid).children()
        try:
            push(port, tumor(**PRIVATE) + healthy("Odd", **PRIVATE | {"PatientBirthDate": "19510203X", "Rows": 9999}))
            wait_for(lambda: len(pacs.received) == 3)
        finally:
            node.terminate()
        tracer.wait(60)
    addresses = re.findall(r'(connect|bind|send\w+)\(.*?sin6?_port=htons\((\d+)\).*?"(.+?)"', trace.read_text())
    assert {(call, host, int(number)) for call, number, host in addresses if number != "0"} == {
        ("bind", "127.0.0.1", port),
        ("connect", "127.0.0.1", pacs.port),
    }
    data = tmp_path / "data"
    for path in (tmp_path / "node.log", *data.glob("queue.sqlite*"), *data.glob("audit/*")):
        assert not re.search(rb"(?i)planted|19510203", path.read_bytes()), path
    assert [path for path in (data, *data.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_a_job_that_a_full_disk_stops_goes_on_by_itself(serve, port, pacs, tmp_path):
    """No file of the node can grow, its log and both databases included."""
    with serve() as node:
        child, data = analysis_child(node), tmp_path / "data"
        child.suspend()
        push(port, healthy())
        wait_for(lambda: running_studies(data))
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        child.resume()
        store = stored_in(data)
        wait_for(lambda: problems(store))
        assert pacs.received == []
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert wait_for(lambda: pacs.headlines) == ["No tumor detected"]
        wait_for(lambda: not problems(store))


def test_with_a_device_that_cannot_run_the_networks_studies_wait_and_health_fails(
    serve, port, pacs, fragile_bundle, monkeypatch
):
    monkeypatch.setenv("PACS_NODE_CONSOLE__PORT", str(console := free_port()))
    fault = fragile_bundle / "scripts/fault"
    fault.write_text("CUDA error: no kernel image is available")

    def health():
        return requests.get(f"http://127.0.0.1:{console}/health", timeout=30)

    with serve("--bundle", fragile_bundle, ready="cannot run on the device"):
        push(port, healthy())
        wait_for(lambda: "no kernel image" in health().text)
        assert (health().status_code, pacs.received) == (503, [])
        fault.unlink()
        assert wait_for(lambda: pacs.headlines) == ["No tumor detected"]
        wait_for(lambda: health().ok)
