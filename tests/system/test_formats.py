"""What an earlier release stored must open whole. A fixture is never made again; a new format gets a new one."""

import tarfile

import pydicom
import pytest

from pacs_node.errors import UserError
from pacs_node.spool.layout import Spool, list_studies
from tests.peers import free_port, node_process, push, wait_for
from tests.studies import ROOT, healthy


def test_a_data_directory_of_format_1_carries_on(tmp_path, pacs):
    """It holds three studies: Purged (a reported tumor), Pending (an undelivered one) and Open (a job cut off)."""
    with tarfile.open(ROOT / "tests/fixtures/format-1.tar.xz") as archive:
        archive.extractall(tmp_path / "data", filter="data")
    port, spool = free_port(), Spool(tmp_path / "data")
    (pending,) = map(pydicom.dcmread, spool.reports.rglob("sr.dcm"))
    (tmp_path / "pacs-node.toml").write_text(
        f'port = {port}\ndata_dir = "data"\nquiet_seconds = 1\n[retention]\nrecords_days = 1e6\n'
        f'[[destinations]]\nname = "pacs"\naet = "PACS"\nhost = "127.0.0.1"\nport = {pacs.port}\n'
    )
    with node_process(tmp_path / "node.log", "serve"):
        push(port, healthy("Purged"))
        wait_for(lambda: not list(spool.inbox.iterdir()) and not list(spool.outbox.iterdir()))
    assert "Taking over" in (tmp_path / "node.log").read_text()
    assert dict(zip((report.PatientID for report in pacs.reports), pacs.headlines, strict=True)) == {
        "SAMPLE-PENDING": "Tumor suspected",
        "SAMPLE-OPEN": "Not analyzed",
    }
    assert pending in pacs.reports
    verdicts = [spool.read_record(key).outcome.verdict for key in list_studies(spool.records)]
    assert sorted(verdicts) == ["not_analyzed", "tumor_suspected", "tumor_suspected"]


def test_a_later_format_is_refused_untouched(tmp_path):
    (tmp_path / "format").write_text("2\n")
    with pytest.raises(UserError, match="later release"):
        Spool(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["format"]
