"""Real files from real scanners, where they lie beside the checkout."""

import csv
import json

import highdicom as hd
import numpy as np
import pydicom
from pynetdicom import _config, build_context

from monai_bundle.interface import SeriesFiles
from pacs_node.receive.listener import Listener
from tests.peers import connect, run_cli
from tests.studies import SHARED

REASONS = {
    "mosaic/fMRI": "functional",
    "no pixel data": "not an image",
    "phantom": ("not a brain", "localizer", "echo-planar"),
}
REASONS |= {"not brain": "not a brain", "secondary capture (name must survive)": "secondary capture"}


def test_each_series_gets_the_expected_handling(scanner_files, analysis):
    with (SHARED / "dicom" / "series.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    for row in rows:
        paths = tuple(sorted((scanner_files / row["folder"]).iterdir()))
        (assessment,) = analysis.examine(SeriesFiles.read("", paths)).assessments
        action, _, detail = row["expected"].partition(": ")
        if action == "skip":
            words = REASONS.get(detail, detail)
            assert not assessment.used, row["folder"]
            assert any(word in assessment.reason for word in ([words] if isinstance(words, str) else words)), row[
                "folder"
            ]
        else:
            statuses = {finding.kind for finding in assessment.findings}
            assert assessment.used and ("suspected" in statuses if detail == "tumor" else not statuses), row["folder"]


def test_every_file_is_accepted_and_the_node_agrees_with_analyze(scanner_files, bench, pacs, monkeypatch):
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)
    paths = sorted(scanner_files.glob("*/*/*"))
    metas = [pydicom.filereader.read_file_meta_info(path) for path in paths]
    contexts = [
        build_context(*pair) for pair in {(meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID) for meta in metas}
    ]
    with Listener(bench.settings, bench.spool), connect(bench.settings.port, contexts) as association:
        assert {association.send_c_store(path).get("Status") for path in paths} == {0}
    result = run_cli("analyze", scanner_files, "--json", "--out", "reports")
    assert result.returncode == 0, result.stderr
    by_command = {line["study_uid"]: line["verdict"] for line in map(json.loads, result.stdout.splitlines())}
    assert {record.study_uid: record.verdict for record in bench.wait().records} == by_command

    names = {str(pydicom.dcmread(path).PatientName) for path in scanner_files.glob("enc-charsets/*/*")}
    assert names <= {str(report.PatientName) for report in pacs.reports}


def test_the_finding_lies_on_the_published_segmentation(scanner_files):
    result = run_cli("analyze", scanner_files / "tumor-remind", "--out", "reports", "--segmentation", "--json")
    (truth,) = map(hd.seg.segread, scanner_files.glob("tumor-remind/s303*/*"))
    ours = hd.seg.segread(f"reports/{json.loads(result.stdout)['study_uid']}/segmentation-1.dcm")
    theirs, outlined = truth.get_volume(combine_segments=True), ours.get_volume(combine_segments=True)
    center_mm = theirs.map_indices_to_reference(np.argwhere(theirs.array).mean(0, keepdims=True))
    (index,) = outlined.map_reference_to_indices(center_mm, round_output=True, check_bounds=True)
    assert outlined.array[tuple(index)] == 1


def test_a_siemens_exam_with_a_field_map_gets_its_negative(scanner_files, bench):
    exam = [path.read_bytes() for path in scanner_files.glob("normal-siemens-xa30-enhanced/*/*")]
    assert bench.receive(exam).wait().result.verdict == "no_tumor_detected"
