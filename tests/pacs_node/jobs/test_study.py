"""A study from its images to its reports."""

import logging
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from pacs_node.deliver.outbox import request_analysis
from pacs_node.settings import Sender
from tests.studies import (
    changed,
    encoded,
    healthy,
    healthy_volume,
    localizer,
    phantom_volume,
    report_text,
    series,
    tumor,
)

CORRECTED = {"PatientID": "RIGHT-ID", "PatientName": "Sample^Corrected"}


@pytest.mark.parametrize("first", [slice(0, 18), slice(0, None, 2)], ids=["half a head", "every other slice"])
def test_a_pause_gives_no_negative_and_a_further_report_only_on_change(bench, pacs, first):
    images = healthy()
    bench.receive(images[first]).wait()
    bench.receive(images).wait()
    bench.receive(healthy(description="an hour later")).wait(3600)
    assert pacs.headlines == ["Indeterminate", "No tumor detected"]
    earlier, later = pacs.reports
    reference = later.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert reference.ReferencedSOPInstanceUID == earlier.SOPInstanceUID != later.SOPInstanceUID
    assert "Report 2 of this study. It replaces report 1." in report_text(later)


def test_an_exam_that_trickles_in_gets_one_report_and_is_analyzed_meanwhile(bench, pacs, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "pacs_node")
    for images, minutes in ((localizer(), 2), (healthy(), 8), (tumor(), 5)):
        bench.receive(images).wait(60 * minutes)
        assert pacs.received == []
    assert "so far: Tumor suspected" in caplog.text
    monkeypatch.setattr(bench.analysis, "examine", None)  # every series' result is known by now
    bench.wait(301)
    assert pacs.headlines == ["Tumor suspected"]
    assert "skipped, localizer" in report_text(pacs.reports[0])


def test_each_sender_has_its_quiet_time_and_its_destination(make_bench, pacs):
    quick = {"aet": "PACS", "address": "127.0.0.1", "quiet_seconds": 5, "send_to": [pacs.address]}
    slow = {"aet": "MR1", "address": "127.0.0.1"}
    bench = make_bench(senders=[quick, slow])
    bench.receive(healthy("Quick"), Sender(**quick).key).receive(healthy("Slow"), Sender(**slow).key).wait(6)
    assert sorted(record.state for record in bench.records) == ["delivered", "receiving"]
    assert sorted(record.state for record in bench.wait().records) == ["delivered", "kept"]
    assert [report.PatientID for report in pacs.reports] == ["SAMPLE-QUICK"]


def test_without_a_destination_the_log_says_where_the_report_is(make_bench, caplog):
    caplog.set_level(logging.INFO, "pacs_node")
    bench = make_bench().receive(healthy()).wait()
    assert str(bench.spool.report_folder(bench.record.key, 1)) in caplog.text
    assert bench.report.SeriesDescription == "AI research: No tumor detected"


def test_repeated_series_and_reused_uids_double_and_lose_nothing(bench):
    first, second = healthy(), tumor()
    for image, other in zip(second, first, strict=False):
        image.SOPInstanceUID = other.SOPInstanceUID
    result = bench.receive(first + second + changed(first, ImageComments="sent twice")).wait().result
    assert [(use.used, use.reason) for use in result.series] == [(True, None)] * 2
    assert len(result.findings) == 1


@settings(max_examples=4)
@given(random=st.randoms(use_true_random=True))
def test_interleaved_patients_get_the_right_reports(make_bench, random):
    images = tumor("Ill") + healthy("Well")
    bench = make_bench().receive(random.sample(images, len(images)) + random.sample(images, 5)).wait()
    results = {record.patient_id: (record.verdict, record.images) for record in bench.records}
    assert results == {"SAMPLE-ILL": ("tumor_suspected", 25), "SAMPLE-WELL": ("no_tumor_detected", 36)}


def test_two_patients_in_one_study_are_not_analyzed(bench, pacs):
    bench.receive(tumor() + healthy(PatientID="SOMEONE-ELSE")).wait()
    assert (pacs.headlines, len(pacs.received)) == (["Not analyzed"], 1)
    assert "more than one patient id" in report_text(pacs.reports[0])


@pytest.mark.parametrize("purged", [False, True])
def test_a_corrected_identity_gets_a_new_report_and_the_old_one_is_flagged(bench, pacs, caplog, purged):
    bench.receive(tumor()).wait().purge(days=40 if purged else 0)
    bench.receive(tumor(**CORRECTED)).wait()
    assert [report.PatientID for report in pacs.reports] == ["SAMPLE-ONE", "RIGHT-ID"]
    assert len({dataset.SOPInstanceUID for dataset in pacs.received}) == 4
    assert bench.record.state == "attention"
    assert "another patient identity" in caplog.text


def test_an_undelivered_report_for_the_old_identity_is_held(bench, pacs):
    pacs.stop()
    bench.receive(tumor()).wait()
    pacs.start()
    bench.receive(tumor(**CORRECTED)).wait().wait().purge(days=100)
    assert {dataset.PatientID for dataset in pacs.received} == {"RIGHT-ID"}
    assert bench.record.reports[0].deliveries[0].state == "held"
    assert (bench.spool.report_folder(bench.record.key, 1) / "sr.dcm").exists()


def test_a_lost_series_precludes_a_negative_but_not_a_finding(bench):
    broken = [encoded(image)[:-5000] for image in healthy(description="FLAIR")]
    assert bench.receive(healthy() + broken).wait().result.verdict == "indeterminate"
    assert "cut short" in bench.result.reason
    assert bench.receive(tumor()).wait().result.verdict == "tumor_suspected"


@pytest.mark.parametrize(
    ("images", "reports"),
    [
        (lambda: healthy(SOPClassUID=uid.CTImageStorage, Modality="CT"), []),
        (lambda: changed(localizer() + series(phantom_volume()), BodyPartExamined="KNEE"), []),
        (lambda: healthy(SOPClassUID=uid.GrayscaleSoftcopyPresentationStateStorage, Modality="PR")[:1], []),
        (lambda: series(phantom_volume(), BodyPartExamined=...), []),
        (lambda: series(phantom_volume()), ["Not analyzed"]),
        (localizer, ["Not analyzed"]),
        (lambda: healthy()[:1], ["Not analyzed"]),
    ],
    ids=[
        "CT",
        "knee",
        "a lone presentation state",
        "phantom",
        "phantom marked as a brain",
        "localizer alone",
        "one image",
    ],
)
def test_only_a_study_that_is_surely_out_of_scope_gets_no_report(bench, pacs, images, reports):
    assert bench.receive(images()).wait().result.verdict == "not_analyzed"
    assert (pacs.headlines, bench.record.state == "out_of_scope") == (reports, not reports)


@pytest.mark.parametrize("purged", [False, True])
def test_what_the_pacs_forwards_back_gives_no_second_report(bench, pacs, purged):
    bench.receive(tumor() + healthy()).wait().purge(days=40 if purged else 0)
    bench.receive(pacs.received)
    assert list(bench.spool.inbox.iterdir()) == []
    coerced = {"PatientName": "SAMPLE^ONE^^", "InstitutionName": "Added by the PACS"}
    bench.receive(tumor(**coerced)[:8]).wait()
    bench.receive(tumor(**coerced) + healthy(**coerced)).wait()
    assert pacs.headlines == ["Tumor suspected"]


def test_part_of_a_purged_series_coming_back_never_precludes_its_negative(bench, pacs):
    for images in (healthy(), healthy()[:3], localizer()):
        bench.receive(images).wait().purge(days=40)
    assert pacs.headlines == ["No tumor detected"]


def test_an_unknown_age_is_analyzed_and_stated_and_a_child_is_not(bench, pacs):
    for patient, age in (("A", "000Y"), ("B", "017Y"), ("C", "018Y")):
        bench.receive(healthy(patient, PatientAge=age)).wait()
    assert pacs.headlines == ["No tumor detected", "Not analyzed", "No tumor detected"]
    assert ["age is unknown" in report_text(report) for report in pacs.reports] == [True, False, False]
    assert "under 18" in report_text(pacs.reports[1])


def test_a_finding_stands_after_its_images_are_purged(bench, pacs):
    bench.receive(tumor()).wait().purge(days=40)
    assert bench.receive(healthy()).wait().result.verdict == "tumor_suspected"
    assert (pacs.headlines, len(bench.result.series)) == (["Tumor suspected"], 2)


def test_refused_images_preclude_a_negative_until_they_come(bench, pacs):
    flair = healthy(description="FLAIR")
    assert "lack of disk" in bench.receive(healthy()).refuse(flair).wait().result.reason
    bench.purge(days=8).receive(flair[1:]).wait().receive(flair[:1]).wait()
    assert pacs.headlines == ["Indeterminate", "No tumor detected"]


def test_a_refusal_counts_even_if_nothing_else_of_the_study_had_come(bench, pacs):
    assert bench.refuse(tumor()).wait().record.state == "refused"
    bench.purge(days=8).receive(healthy()).wait()
    assert pacs.headlines == ["Indeterminate"]


def test_a_refusal_corrects_a_negative_whose_images_are_gone(bench, pacs):
    bench.receive(healthy()).wait().purge(days=8).refuse(tumor()).wait()
    assert pacs.headlines == ["No tumor detected", "Indeterminate"]
    assert {report.PatientID for report in pacs.reports} == {"SAMPLE-ONE"}


def test_a_refusal_of_what_is_surely_not_structural_or_is_here_already_precludes_nothing(bench):
    diffusion = healthy(description="DWI", ImageType=["ORIGINAL", "PRIMARY", "DIFFUSION"])
    assert bench.receive(healthy()).refuse(diffusion + healthy()[:2]).wait().result.verdict == "no_tumor_detected"


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ({}, {"PatientName": "Other^Person", "PatientBirthDate": "19800202", "PatientSex": "F"}, "not_analyzed"),
        ({}, {"PatientName": "Sample^Two"}, "not_analyzed"),
        ({"PatientBirthDate": "19700303"}, {"PatientBirthDate": "19800202"}, "not_analyzed"),
        ({"PatientSex": "M"}, {"PatientSex": "F"}, "not_analyzed"),
        ({"PatientBirthDate": "19700101"}, {"PatientBirthDate": "19700101", "PatientName": "A^B"}, "not_analyzed"),
        (
            {"PatientBirthDate": "19700303"},
            {"PatientBirthDate": "19700303", "PatientName": "Wed^One"},
            "tumor_suspected",
        ),
        ({}, {"PatientName": "SAMPLE^ONE^MIDDLE", "PatientSex": "F"}, "tumor_suspected"),
    ],
)
def test_one_id_does_not_make_two_people_one(bench, first, second, verdict):
    assert bench.receive(tumor(**first) + healthy(**second)).wait().result.verdict == verdict


@pytest.mark.parametrize("days", [0, 8, 40])
@pytest.mark.parametrize(
    "kind", [(uid.CTImageStorage, "CT"), (uid.SecondaryCaptureImageStorage, "OT")], ids=["CT", "SC"]
)
def test_a_stray_object_never_relabels_a_study(bench, pacs, days, kind):
    name = bench.receive(tumor()).wait().purge(days).record.patient_name
    bench.receive(healthy(SOPClassUID=kind[0], Modality=kind[1], **CORRECTED)[:1]).wait()
    request_analysis(bench.store, bench.record.key)
    assert (bench.wait().record.patient_name, bench.record.state, bench.result.verdict) == (
        name,
        "delivered",
        "tumor_suspected",
    )
    assert {dataset.PatientID for dataset in pacs.received} == {"SAMPLE-ONE"}


def test_a_corrected_birth_date_is_a_corrected_identity(bench, pacs):
    for born in ("19700303", "19800202"):
        bench.receive(healthy(PatientBirthDate=born)).wait()
    assert ([report.PatientBirthDate for report in pacs.reports], bench.record.state) == (
        ["19700303", "19800202"],
        "attention",
    )


def test_a_study_closes_and_the_later_copy_wins_when_the_clock_has_stepped_back(bench, pacs):
    bench.receive(healthy())
    for path in bench.spool.inbox.rglob("*"):
        os.utime(path, (path.stat().st_mtime + 86_400,) * 2)
    bench.wait().restart(destinations=[pacs.destination]).receive(healthy(**CORRECTED)).wait()
    request_analysis(bench.store, bench.record.key)
    bench.wait()
    assert [report.PatientID for report in pacs.reports] == ["SAMPLE-ONE", "RIGHT-ID", "RIGHT-ID"]


def test_analyzing_again_gives_a_numbered_report_at_once(bench, pacs):
    request_analysis(bench.store, bench.receive(healthy()).wait().record.key)
    bench.wait(3)
    assert pacs.headlines == ["No tumor detected"] * 2
    assert [report.SeriesNumber for report in pacs.reports] == [9010, 9020]


@pytest.mark.parametrize("writes_before_the_crash", range(4))
def test_a_crash_at_any_write_still_ends_in_one_report(bench, pacs, monkeypatch, writes_before_the_crash):
    write, left = bench.spool.write, iter(range(writes_before_the_crash, -1, -1))

    def crashing(path, content):
        write(path, content)
        if next(left, None) == 0:
            raise KeyboardInterrupt

    bench.receive(tumor())
    monkeypatch.setattr(bench.spool, "write", crashing)
    with pytest.raises(KeyboardInterrupt):
        bench.wait()
    bench.wait().wait()
    assert [dataset.Modality for dataset in pacs.received] == ["SR", "OT"]
    assert list(bench.spool.inbox.iterdir()) == []


def test_a_series_with_absurd_sizes_does_not_stop_the_next_study(bench, pacs):
    bench.receive(series(healthy_volume(), "Absurd", Rows=60000, Columns=60000)).wait().receive(healthy()).wait()
    assert pacs.headlines == ["Not analyzed", "No tumor detected"]
