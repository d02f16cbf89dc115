"""Delivery to a PACS that is slow, down or choosy, and what each destination gets."""

import json
import re
import socket
import threading
from contextlib import suppress

import pytest
from pydicom import uid
from pynetdicom.dul import DULServiceProvider
from sqlalchemy import select

from pacs_node.console.app import create_app
from pacs_node.database.overview import problems
from pacs_node.database.tables import Attempt
from pacs_node.deliver.outbox import request_analysis, resend
from tests.peers import Pacs, free_port, wait_for
from tests.studies import encoded, healthy, tumor


def test_a_pacs_that_is_off_is_tried_with_back_off_for_days(bench, pacs):
    pacs.stop()
    bench.receive(tumor()).wait()
    for seconds in (5, 10, 20, 40, 80, 160, 300, 300):
        attempts = bench.record.deliveries[0].attempts
        assert [bench.wait(part).record.deliveries[0].attempts - attempts for part in (seconds - 1, 1)] == [0, 1]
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
    assert "2 report(s) undelivered for over 0.001 s" in problems(bench.store)


def test_whoever_got_a_report_gets_its_correction(make_bench, pacs):
    bench = make_bench(destinations=[pacs.destination | {"verdicts": ["no_tumor_detected"]}])
    bench.receive(healthy()).wait().receive(tumor()).wait()
    assert pacs.headlines == ["No tumor detected", "Tumor suspected"]


def test_resending_sends_the_same_bytes_and_is_audited(bench, pacs):
    assert resend(bench.store, bench.receive(tumor()).wait().record.key) == ["pacs"]
    bench.wait(0)
    assert len(pacs.received) == 4
    assert list(map(encoded, pacs.received[:2])) == list(map(encoded, pacs.received[2:]))
    (trail,) = bench.spool.audit_folder.iterdir()
    sent = [line for line in map(json.loads, trail.read_text().splitlines()) if line["event"] == "sent"]
    assert [(line["to"], len(line["sop_instance_uids"])) for line in sent] == [("pacs", 2)] * 2


@pytest.mark.parametrize("drips", [False, True], ids=["then silence", "a byte at a time"])
@pytest.mark.parametrize("protocol", ["dicom", "dicomweb"])
def test_an_answer_that_never_ends_meets_a_deadline(make_bench, protocol, drips):
    start = b"\x02\0\0\0\x10\0" + bytes(14) if protocol == "dicom" else b"HTTP/1.1 200 OK\r\nX: "
    over = threading.Event()

    def answer(server):
        with suppress(OSError), server.accept()[0] as connection:
            connection.recv(1 << 20)
            connection.sendall(start)
            while not over.wait(0.05):
                connection.sendall(b"x" * drips)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, args=[server], daemon=True).start()
        port = server.getsockname()[1]
        destination = (
            f"PACS@127.0.0.1:{port}" if protocol == "dicom" else {"name": "web", "url": f"http://127.0.0.1:{port}"}
        )
        bench = make_bench(destinations=[destination], delivery={"timeout_seconds": 0.5})
        (delivery,) = bench.receive(healthy()).wait().record.deliveries
        wait_for(lambda: not any(isinstance(thread, DULServiceProvider) for thread in threading.enumerate()), 10)
        over.set()
    assert delivery.state == "pending" and re.search("no association|in time", delivery.error)


def test_a_half_answered_c_store_meets_a_deadline(make_bench, pacs):
    over = threading.Event()

    def stall(_):
        pacs.server.active_associations[0].dul.socket.socket.sendall(b"\x04\0\0\0\x10\0" + bytes(14))
        return over.wait(60) and 0xA700

    pacs.answer = stall
    bench = make_bench(destinations=[pacs.destination], delivery={"timeout_seconds": 0.5})
    assert "did not answer" in bench.receive(healthy()).wait().record.deliveries[0].error
    over.set()


def test_resending_while_the_pacs_is_down_keeps_the_history_and_the_first_queueing(bench, pacs):
    key = bench.receive(healthy()).wait().record.key
    pacs.stop()
    resend(bench.store, key)
    delivered, waiting = bench.wait(0).record.deliveries
    resend(bench.store, key)
    assert [(one.state, one.queued_at, one.attempts) for one in bench.wait(0).record.deliveries] == [
        ("delivered", delivered.queued_at, 1),
        ("pending", waiting.queued_at, 2),
    ]
    request_analysis(bench.store, key)
    assert [one.queued_at for one in bench.wait(0).record.deliveries] == [waiting.queued_at]
    with bench.store.reading() as session:
        assert [bool(one.error) for one in session.scalars(select(Attempt))] == [False, True, True, True]


def test_a_report_whose_destination_has_another_port_now_is_shown_until_it_is_resent(make_bench, pacs):
    old = f"PACS@127.0.0.1:{free_port()}"
    bench = make_bench(destinations=[old]).receive(healthy()).wait().restart(destinations=[pacs.address]).wait()
    assert f"1 report(s) wait for {old}, which is no longer in the settings" in problems(bench.store)
    assert (
        f'pending_deliveries{{destination="{old}"}} 1.0' in create_app(bench.store).test_client().get("/metrics").text
    )
    resend(bench.store, bench.record.key)
    assert (bench.wait(0).record.state, problems(bench.store)) == ("delivered", ["no worker is ready"])


def test_a_damaged_report_is_not_sent_and_analyzing_again_mends_it(bench, pacs):
    pacs.stop()
    key = bench.receive(tumor()).wait().record.key
    path = bench.spool.report_folder(key, 1) / "key_image-1.dcm"
    path.write_bytes(path.read_bytes()[:-1000])
    pacs.start()
    assert ("damaged" in bench.wait().record.deliveries[0].error, pacs.received) == (True, [])
    assert "the record of 1 study(ies) is damaged" in problems(bench.store)
    request_analysis(bench.store, key)
    assert (bench.wait().record.damaged, len(pacs.received)) == (False, 2)
