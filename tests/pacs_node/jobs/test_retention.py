"""What is removed in time, and what a damaged record does to the rest."""

import pytest
from sqlalchemy import update

from pacs_node.console.app import create_app
from pacs_node.database.overview import problems
from pacs_node.database.tables import Lesion, Series, Study
from pacs_node.deliver.outbox import request_analysis
from pacs_node.errors import UserError
from pacs_node.jobs.retention import forget
from tests.peers import run_cli
from tests.studies import healthy, localizer, tumor


def everything_stored(bench, but="nothing"):
    files = [path for path in bench.spool.root.rglob("*") if path.is_file() and path.parent.name != but]
    return b"".join(path.read_bytes() for path in files if not path.name.endswith("-shm")).lower()


def test_retention_takes_images_then_names_then_the_record(bench):
    bench.receive(tumor(description="T1 of Sample One")).wait().purge(days=6)
    assert len(list(bench.spool.images.glob("*/*"))) == 25
    bench.purge(days=8)
    assert list(bench.spool.images.iterdir()) == [] and bench.report.PatientID == "SAMPLE-ONE"
    with pytest.raises(UserError, match="retention"):
        request_analysis(bench.store, bench.record.key)
    bench.purge(days=31)
    assert b"sample" not in everything_stored(bench) and b"\x89png" not in everything_stored(bench)
    assert bench.result.findings[0].mask.to_array().any()
    bench.purge(days=731)
    assert bench.records == list(bench.spool.masks.iterdir()) == []


def test_retention_keeps_an_undelivered_report_and_an_open_study(bench, pacs):
    pacs.stop()
    bench.receive(tumor()).wait().receive(healthy("Open")).wait(10).purge(days=5000)
    pacs.start()
    bench.wait()
    assert sorted(pacs.headlines) == ["No tumor detected", "Tumor suspected"]


def test_with_no_destination_names_and_pictures_expire_after_a_trials_time(make_bench):
    bench = make_bench().receive(tumor()).wait()
    assert bench.purge(days=179).report.PatientID == bench.record.patient_id == "SAMPLE-ONE"
    assert b"sample" not in everything_stored(bench.purge(days=181))
    assert bench.result.verdict == "tumor_suspected"


def test_forget_erases_a_study_in_any_state(bench, pacs):
    pacs.stop()
    record = bench.receive(tumor()).wait().receive(healthy()).record
    forget(bench.store, bench.store.find(record.study_uid))
    pacs.start()
    assert bench.wait().records == pacs.received == []
    left = everything_stored(bench, but="audit")
    assert not [trace for trace in ("sample", record.study_uid, record.key) if trace.encode() in left]


@pytest.mark.parametrize("how", ["forgotten", "expired"])
def test_an_erased_study_gets_no_negative_until_a_new_analysis_is_asked_for(bench, pacs, how):
    key = bench.receive(tumor()).wait().record.key
    forget(bench.store, key) if how == "forgotten" else bench.purge(days=731)
    assert "were erased" in bench.receive(healthy()).wait().result.reason
    request_analysis(bench.store, key)
    bench.wait().receive(localizer()).wait()
    assert pacs.headlines == ["Tumor suspected", "Indeterminate", "No tumor detected"]


def test_a_purge_that_is_cut_short_loses_no_finding(bench):
    bench.receive(tumor()).wait().spool.discard(bench.spool.images / bench.record.key)
    assert bench.receive(tumor()[:12] + healthy()).wait().result.findings[0].size_mm > 60


def damage(bench, key, column):
    table = column.class_
    with bench.store.writing(key) as session:
        rows = (Study.key if table is Study else table.study_key) == key
        session.execute(update(table).where(rows).values({column: '{"name": "Plantedname"'}))


@pytest.mark.parametrize("column", [Study.result, Lesion.finding], ids=["result", "finding"])
def test_a_damaged_record_affects_its_study_alone(bench, caplog, column):
    key = bench.receive(tumor()).wait().record.key
    damage(bench.receive(healthy("Well")).wait(), key, column)
    shown = run_cli("status", key, "--data-dir", bench.folder)
    assert (shown.returncode, len(shown.stderr.splitlines())) == (1, 1) and "is damaged" in shown.stderr
    assert "the record of 1 study(ies) is damaged" in problems(bench.store)
    assert 'studies{state="delivered"} 2.0' in create_app(bench.store).test_client().get("/metrics").text
    assert b"sample" not in everything_stored(bench.purge(days=40))
    assert "Plantedname" not in caplog.text + shown.stderr


def test_a_damaged_cache_is_rebuilt_and_without_its_images_precludes_a_negative(bench, pacs):
    key = bench.receive(tumor()).wait().record.key
    damage(bench, key, Series.result)
    assert bench.receive(healthy()).wait().result.verdict == "tumor_suspected"
    for path in (bench.spool.masks / key).iterdir():
        path.write_bytes(b"damaged")
    assert bench.receive(localizer()).wait().result.findings[0].mask.to_array().any()
    damage(bench.purge(days=8), key, Series.result)
    assert "stored result is damaged" in bench.receive(healthy(description="T2")).wait().result.reason
