"""What may leave the node, and for where."""

import pytest
from pydicom import uid
from sqlalchemy import update

from pacs_node.database.tables import Delivery
from pacs_node.deliver.outbox import UnconfirmedError, request_analysis, resend
from pacs_node.errors import UserError
from pacs_node.settings import Sender
from pacs_node.spool.entries import PULL
from tests.peers import run_cli
from tests.studies import healthy, localizer, phantom_volume, series, tumor

CORRECTED = {"PatientID": "RIGHT-ID", "PatientName": "Sample^Corrected"}


@pytest.mark.parametrize(
    ("arrival", "delivered"),
    [
        (tumor, ("SAMPLE-ONE", "Tumor suspected")),
        (lambda: healthy(**CORRECTED), ("RIGHT-ID", "No tumor detected")),
        (localizer, ("SAMPLE-ONE", "No tumor detected")),
    ],
    ids=["a tumor", "a corrected identity", "nothing new"],
)
def test_nothing_of_a_reopened_study_leaves_until_it_has_closed_again(bench, pacs, arrival, delivered):
    pacs.stop()
    key = bench.receive(healthy()).wait().record.key
    bench.receive(arrival())
    pacs.start()
    resend(bench.store, key)
    bench.wait(1).wait(300)  # before its new images are analyzed, and after
    assert pacs.received == []
    bench.wait()
    assert [(report.PatientID, headline) for report, headline in zip(pacs.reports, pacs.headlines, strict=True)] == [
        delivered
    ]


def test_an_arrival_between_two_objects_stops_the_second(bench, pacs):
    pacs.answer = lambda _: bench.receive(tumor(**CORRECTED)[:1]) and 0
    bench.receive(tumor()).wait()
    assert [dataset.Modality for dataset in pacs.received] == ["SR"]


@pytest.mark.parametrize(("send_to", "reports"), [([], 0), (None, 1)])
def test_a_sender_that_is_renamed_keeps_the_routes_that_it_had(make_bench, pacs, send_to, reports):
    sender = {"aet": "RESEARCH", "address": "127.0.0.1", "send_to": send_to}
    bench = make_bench(senders=[sender], destinations=[pacs.destination]).receive(healthy(), Sender(**sender).key)
    bench.restart(senders=[sender | {"aet": "RENAMED"}], destinations=[pacs.destination]).wait()
    assert (len(bench.record.reports), len(pacs.reports)) == (1, reports)


def test_a_sender_that_was_never_known_gets_no_route(bench, pacs):
    assert (bench.receive(healthy(), "0123456789abcdef").wait().record.state, pacs.received) == ("kept", [])


@pytest.mark.parametrize(
    ("output", "told_by"),
    [("key_image", uid.SecondaryCaptureImageStorage), ("segmentation", uid.ComprehensiveSRStorage)],
)
def test_whoever_was_told_of_a_finding_is_told_of_its_withdrawal(make_bench, pacs, output, told_by):
    bench = make_bench(destinations=[pacs.destination | {"outputs": [output], "verdicts": ["tumor_suspected"]}])
    bench.receive(tumor()).wait().receive(healthy(PatientAge="010Y")).wait()
    assert [dataset.SeriesDescription for dataset in pacs.received] == [
        "AI research: Tumor suspected",
        "AI research: Not analyzed",
    ]
    assert pacs.received[1].SOPClassUID == told_by


def test_a_withdrawal_goes_where_the_finding_was_only_sent_by_hand(bench, pacs):
    resend(bench.store, bench.receive(tumor(), PULL).wait().record.key, "pacs", confirmed=True)
    bench.wait().receive(healthy(PatientAge="010Y"), PULL).wait()
    assert pacs.headlines == ["Tumor suspected", "Not analyzed"]


def test_a_first_sending_needs_confirmation(make_bench, pacs):
    bench = make_bench().receive(healthy()).wait().restart(destinations=[pacs.destination])
    for action in (resend, request_analysis):
        with pytest.raises(UnconfirmedError, match="sends one to pacs"):
            action(bench.store, bench.record.key)
    assert bench.wait().record.state == "kept"
    resend(bench.store, bench.record.key, confirmed=True)
    assert resend(bench.wait().store, bench.record.key) == ["pacs"]


def test_the_command_asks_before_a_pulled_study_is_first_sent(bench, pacs):
    command = (
        "resend",
        bench.receive(healthy(), PULL).wait().record.key,
        "--data-dir",
        bench.folder,
        "--send-to",
        pacs.address,
    )
    assert "No report of this study has been sent yet" in run_cli(*command, input="").stderr
    assert bench.record.deliveries == []
    assert run_cli(*command, "--yes").returncode == 0 and len(bench.record.deliveries) == 1


def test_out_of_scope_stays_unsent(bench, pacs):
    pacs.stop()
    bench.receive(series(phantom_volume(), description="scout", ImageType=["LOCALIZER"], BodyPartExamined=...)).wait()
    key = bench.receive(series(phantom_volume(), BodyPartExamined="HEART")).record.key
    with bench.store.writing(key) as session:  # as if no attempt had been made yet
        session.execute(update(Delivery).values(attempts=0))
    pacs.start()
    request_analysis(bench.wait().store, key)
    with pytest.raises(UserError, match="out of scope"):
        resend(bench.store, key, "pacs", confirmed=True)
    assert (bench.wait().record.state, pacs.received) == ("out_of_scope", [])


def test_analyzing_a_heart_again_gives_no_report(bench, pacs):
    request_analysis(bench.store, bench.receive(series(phantom_volume(), BodyPartExamined="HEART")).wait().record.key)
    assert (bench.wait().record.reports, pacs.received) == ([], [])
