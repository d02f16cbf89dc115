"""Delivery to a PACS that is slow, down or choosy, and what each destination gets."""

import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydicom import uid

from pacs_node.deliver.outbox import resend
from pacs_node.spool.overview import problems
from tests.peers import Pacs
from tests.studies import encoded, healthy, tumor


def test_a_pacs_that_is_off_is_tried_with_back_off_for_days(bench, pacs):
    pacs.stop()
    bench.receive(tumor()).wait()
    waits = []
    for _ in range(9):
        (ticket,) = bench.spool.outbox.iterdir()
        waits.append(round((ticket.stat().st_mtime - time.time()) / 5) * 5)
        bench.wait(86_400)
    assert waits == [5, 10, 20, 40, 80, 160, 300, 300, 300]
    pacs.start()
    assert bench.wait(0).record.state == "delivering"
    assert (bench.wait().wait().record.state, len(pacs.received)) == ("delivered", 2)


def test_a_pacs_that_hangs_times_out(make_bench, pacs):
    bench = make_bench(destinations=[pacs.destination], delivery={"timeout_seconds": 0.5})
    pacs.stop()
    with socket.create_server(("127.0.0.1", pacs.port)):
        assert "no association" in bench.receive(healthy()).wait().record.deliveries[0].error
    released = threading.Event()
    pacs.start().answer = lambda _: released.wait(30) and 0
    assert "did not answer" in bench.wait().record.deliveries[0].error
    released.set()
    assert bench.wait().record.state == "delivered"
    assert len({report.SOPInstanceUID for report in pacs.reports}) == 1


def test_a_refused_class_holds_back_nothing_else_and_is_retried(bench, pacs):
    pacs.stop()
    pacs.start(refused=[uid.ComprehensiveSRStorage])
    assert "Comprehensive SR" in bench.receive(tumor()).wait().record.deliveries[0].error
    pacs.stop()
    pacs.start()
    bench.wait()
    assert [dataset.Modality for dataset in pacs.received] == ["OT", "SR"]


@pytest.mark.parametrize(("status", "state"), [(0xA700, "delivering"), (0xC000, "delivering"), (0xB000, "delivered")])
def test_a_failure_is_retried_and_a_warning_is_not(bench, pacs, status, state):
    pacs.answer = lambda _: status
    assert bench.receive(healthy()).wait().record.state == state
    pacs.answer = lambda _: 0
    assert (bench.wait().record.state, len(pacs.reports)) == ("delivered", 1)


def test_an_outdated_report_never_arrives(bench, pacs):
    pacs.stop()
    bench.receive(healthy()).wait().receive(tumor()).wait()
    pacs.start()
    bench.wait().wait()
    assert pacs.headlines == ["Tumor suspected"]


def test_each_destination_is_on_its_own_and_gets_what_it_lists(make_bench, pacs):
    off = Pacs().destination | {"name": "off"}
    picky = pacs.destination | {"outputs": ["basic_text_sr", "segmentation"], "verdicts": ["tumor_suspected"]}
    bench = make_bench(destinations=[off, picky], delivery={"overdue_seconds": 1e-3})
    bench.receive(tumor() + healthy("Well")).wait()
    assert [dataset.SOPClassUID for dataset in pacs.received] == [uid.BasicTextSRStorage, uid.SegmentationStorage]
    assert "2 report(s) undelivered for over 0.001 s" in problems(bench.spool, bench.settings)


def test_whoever_got_a_report_gets_its_correction(make_bench, pacs):
    bench = make_bench(destinations=[pacs.destination | {"verdicts": ["no_tumor_detected"]}])
    bench.receive(healthy()).wait().receive(tumor()).wait()
    assert pacs.headlines == ["No tumor detected", "Tumor suspected"]


def test_resending_sends_the_same_bytes_and_is_audited(bench, pacs):
    assert resend(bench.spool, bench.settings, bench.receive(tumor()).wait().record.key) == ["pacs"]
    bench.wait(0)
    assert len(pacs.received) == 4
    assert list(map(encoded, pacs.received[:2])) == list(map(encoded, pacs.received[2:]))
    (trail,) = bench.spool.audit_folder.iterdir()
    sent = [line for line in map(json.loads, trail.read_text().splitlines()) if line["event"] == "sent"]
    assert [(line["to"], len(line["sop_instance_uids"])) for line in sent] == [("pacs", 2)] * 2


@pytest.mark.parametrize(("status", "error"), [(200, "does not list"), (307, "TooManyRedirects"), (401, "401")])
def test_a_web_server_that_stores_nothing_is_not_taken_for_a_pacs(make_bench, status, error):
    class Answer(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        bench = make_bench(destinations=[{"name": "web", "url": f"http://127.0.0.1:{server.server_port}"}])
        assert error in bench.receive(healthy()).wait().record.deliveries[0].error
