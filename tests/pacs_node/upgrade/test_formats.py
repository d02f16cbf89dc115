"""What an earlier release stored must open whole. A fixture is never made again; a new format gets a new one.

Each holds three studies: Purged (a reported tumor), Pending (an undelivered one) and Open (a job cut off).
"""

import fcntl
import json
import tarfile
from contextlib import suppress
from itertools import count

import pydicom
import pytest
from werkzeug.security import generate_password_hash

from pacs_node.console.users import Users
from pacs_node.database.overview import describe_study, problems
from pacs_node.database.store import Store
from pacs_node.deliver.outbox import request_analysis
from pacs_node.errors import UserError
from pacs_node.spool.layout import Spool
from pacs_node.upgrade import format_1
from tests.bench import Bench, is_idle, read_records, stored_in
from tests.peers import free_port, node_process, push, wait_for
from tests.studies import ROOT, healthy, tumor

PASSWORD = "a long enough password"
PENDING, PURGED = "b5ec3ab2a062b2f2", "c03177e9db888e3d"


def unpack(folder, version=1):
    with tarfile.open(ROOT / f"tests/fixtures/format-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    if version == 1:
        (folder / "users.json").write_text(json.dumps({"admin": generate_password_hash(PASSWORD, "pbkdf2:sha256:1")}))
        (folder / "audit").mkdir(exist_ok=True)
        (folder / "audit/earlier.jsonl").write_text('{"event": "login"}\n')
    return folder


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("version", [1, 2])
def test_a_data_directory_carries_on(tmp_path, pacs, version):
    port, data = free_port(), unpack(tmp_path / "data", version)
    (pending,) = map(pydicom.dcmread, data.glob("reports/*/*/sr.dcm"))
    (tmp_path / "pacs-node.toml").write_text(
        f'port = {port}\ndata_dir = "data"\nquiet_seconds = 1\n[retention]\nrecords_days = 1e6\n'
        f'[[destinations]]\nname = "pacs"\naet = "PACS"\nhost = "127.0.0.1"\nport = {pacs.port}\n'
    )
    with node_process(tmp_path / "node.log", "serve"):
        push(port, healthy("Purged"))
        store = stored_in(data)
        wait_for(lambda: is_idle(store))
    assert dict(zip((report.PatientID for report in pacs.reports), pacs.headlines, strict=True)) == {
        "SAMPLE-PENDING": "Tumor suspected",
        "SAMPLE-OPEN": "Not analyzed",
    }
    assert pending in pacs.reports
    assert sorted(record.verdict for record in read_records(store)) == [
        "not_analyzed",
        "tumor_suspected",
        "tumor_suspected",
    ]
    assert Users(store).log_in("admin", PASSWORD)


def holds_all_of(new, old):
    if isinstance(old, dict):
        return all(holds_all_of(new[name], value) for name, value in old.items() if name not in ("label", "identity"))
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


def test_a_migration_that_is_killed_at_any_step_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(format_1, "BATCH_STUDIES", 1)
    for fatal_step in count():
        data, steps = unpack(tmp_path / str(fatal_step)), count()
        records = {path.name: json.loads(path.read_bytes()) for path in (data / "records").iterdir()}
        kept = files(data / "inbox") | files(data / "reports") | files(data / "audit")

        def dying(function, fatal_step=fatal_step, steps=steps):
            def call(*arguments):
                if next(steps) == fatal_step:
                    raise KeyboardInterrupt
                return function(*arguments)

            return call

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            for owner, name in ((Spool, "write"), (Spool, "discard"), (Store, "writing"), (format_1, "remove")):
                patch.setattr(owner, name, dying(getattr(owner, name)))
            stored_in(data)
        was_killed, store = next(steps) > fatal_step, stored_in(data)
        migrated = {record.key: record for record in read_records(store)}
        for key, record in records.items():
            assert holds_all_of(describe_study(migrated[key]), record)
            assert migrated[key].patient_name == (record["label"] or {}).get("patient_name")
        assert kept.items() <= files(data).items() and Users(store).names() == ["admin"]
        assert not {"records", "series", "outbox", "users.json"} & {path.name for path in data.iterdir()}
        if not was_killed:
            break
    assert fatal_step > 15


def test_a_migrated_finding_keeps_its_outline_and_its_patient(tmp_path, analysis, pacs):
    destination = pacs.destination | {"name": "other", "outputs": ["sr", "segmentation"]}
    bench = Bench(unpack(tmp_path / "data"), analysis, destinations=[destination])
    bench.receive(tumor("Purged")[:3] + healthy("Purged")).wait()
    pacs.received.clear()
    request_analysis(bench.store, PURGED)
    bench.wait()
    report, segmentation = pacs.received
    assert (report.PatientID, pacs.headlines) == ("SAMPLE-PURGED", ["Tumor suspected"])
    assert segmentation.pixel_array.sum() > 5000
    assert "attention" not in {record.state for record in bench.records}


def test_a_kept_reports_time_starts_at_the_upgrade(tmp_path, analysis):
    path = unpack(tmp_path / "data") / "records" / PENDING
    record = json.loads(path.read_bytes())
    record["reports"][0] |= {"deliveries": [], "created_at": 1e9}
    path.write_text(json.dumps(record))
    bench = Bench(tmp_path / "data", analysis, retention={"records_days": 1e6})
    assert [bench.purge(days).spool.report_folder(PENDING, 1).exists() for days in (179, 181)] == [True, False]


@pytest.mark.parametrize("damaged", ["records", "series"])
def test_a_damaged_file_stops_no_migration_and_earns_no_negative(tmp_path, analysis, damaged):
    (unpack(tmp_path / "data") / damaged / PURGED).write_text('{"key": ')
    bench = Bench(tmp_path / "data", analysis)
    assert ("the record of 1 study(ies) is damaged" in problems(bench.store)) == (damaged == "records")
    verdicts = {record.key: record.verdict for record in bench.receive(healthy("Purged")).wait().records}
    assert (verdicts[PENDING], verdicts[PURGED]) == (
        "tumor_suspected",
        "tumor_suspected" if damaged == "records" else "indeterminate",
    )


def test_nothing_is_migrated_while_an_older_node_runs_or_without_tls(tmp_path):
    before = files(data := unpack(tmp_path / "data"))
    with next((data / "processes").iterdir()).open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with pytest.raises(UserError, match="earlier release still runs"):
            stored_in(data)
    with pytest.raises(UserError, match="needs TLS"):
        stored_in(data, database_url="postgresql://db.invalid/node?sslmode=disable")
    assert files(data) == before


def test_a_later_format_is_refused_untouched(tmp_path):
    (tmp_path / "format").write_text("3\n")
    with pytest.raises(UserError, match="later release"):
        Spool(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["format"]
