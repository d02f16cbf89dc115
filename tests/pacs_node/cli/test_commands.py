"""The commands that need no running node."""

import json
import resource
import shutil
import socket
import zipfile

import pydicom
import pytest
import SimpleITK as sitk

from tests.peers import free_port, run_cli
from tests.studies import SAMPLES, encoded, enhanced, healthy, tumor, tumor_volume, write


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def test_demo_shows_both_reports_and_ignores_a_real_nodes_settings(tmp_path, monkeypatch, pacs):
    monkeypatch.setenv("PACS_NODE_DESTINATIONS", json.dumps([pacs.address]))
    result = run_cli("demo", "--out", tmp_path)
    assert "SAMPLE-GLIOBLASTOMA: AI research: Tumor suspected" in result.stdout, result.stderr
    assert "SAMPLE-HEALTHY: AI research: No tumor detected" in result.stdout
    assert (result.returncode, len(list(tmp_path.glob("*/*.png"))), pacs.received) == (0, 1, [])


def test_analyze_takes_folders_zips_and_nifti_and_changes_nothing(tmp_path):
    inputs = tmp_path / "in"
    write(healthy(), inputs / "folder")
    paths = write(healthy("Cut"), inputs / "cut")
    paths[-1].write_bytes(paths[-1].read_bytes()[:340])
    (inputs / "notes.txt").write_text("not DICOM")
    shutil.make_archive(inputs / "study", "zip", SAMPLES / "glioblastoma")
    image = sitk.GetImageFromArray(tumor_volume().pixels)
    image.SetSpacing((0.78125, 0.78125, 6.5))
    sitk.WriteImage(image, inputs / "head.nii.gz")
    before = snapshot(inputs)

    result = run_cli("analyze", inputs, "--json", "--out", tmp_path / "out")
    zipped, cut, folder, nifti = lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [line["verdict"] for line in lines] == [
        "tumor_suspected",
        "indeterminate",
        "no_tumor_detected",
        "tumor_suspected",
    ]
    assert "Skipped 1 file(s)" in result.stderr and "cut short" in cut["reason"]
    assert {"study_uid", "verdict", "score", "tumor_type", "series", "findings"} <= set(folder)
    assert {"uid", "used", "reason"} <= set(folder["series"][0])
    assert set(zipped["findings"][0]) >= {"sop_instance_uid", "frame", "box", "side", "size_mm", "score"}
    assert zipped["model"]["name"].startswith("Brain tumor MRI")
    assert zipped["findings"][0]["box"] == nifti["findings"][0]["box"]
    for line, count in zip(lines, (2, 1, 1, 2), strict=True):
        written = list((tmp_path / "out" / line["study_uid"]).iterdir())
        assert [pydicom.dcmread(path).StudyInstanceUID for path in written] == [line["study_uid"]] * count
    assert snapshot(inputs) == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["analyze", "nowhere"], "'nowhere' does not exist"),
        (["analyze", "."], "no DICOM"),
        (["analyze", SAMPLES / "healthy", "--device", "cuda:99"], "not available"),
        (["serve", "--prot", "1"], "--prot"),
        (["serve", "--port", "x"], "--port"),
        (["serve", "--send-to", "PACS"], "AET@HOST:PORT"),
        (["serve", "--config", "none.toml"], "none.toml"),
        (["serve", "--bundle", "."], "not a complete bundle"),
        (["status", "--data-dir", "none"], "No node has run"),
        (["pull", "--from", "pacs"], "Say which studies"),
        (["pull", "--from", "pacs", "--patient-id", "*"], "must not"),
    ],
    ids=str,
)
def test_a_mistake_gets_one_line_and_a_failing_exit(arguments, words):
    result = run_cli(*arguments)
    assert result.returncode != 0
    assert words in result.stderr and len(result.stderr.splitlines()) == 1


def test_init_and_check_say_what_to_fix(tmp_path, pacs, monkeypatch):
    monkeypatch.setenv("PACS_NODE_CONSOLE__PORT", str(free_port()))
    assert run_cli("init").returncode == 0
    assert "exists already" in run_cli("init").stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_cli("check", "--port", taken.getsockname()[1], "--send-to", f"OFF@127.0.0.1:{free_port()}")
    failed = [line.split()[1].rstrip(":") for line in result.stdout.splitlines() if line.startswith("FAIL")]
    assert (failed, result.returncode) == (["port", "console", "destination"], 1)
    assert run_cli("user", "admin", input="a long enough password\n" * 2, start_new_session=True).returncode == 0
    result = run_cli("check", "--port", free_port(), "--send-to", pacs.address)
    assert (result.returncode, result.stdout.count("ok  ")) == (0, 7)
    assert "the networks run on c" in result.stdout


def under_memory_cap():
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))


def test_inputs_past_the_limits_are_refused_under_a_memory_cap(tmp_path):
    giant = enhanced(tumor("Voxels"))
    giant.Rows = giant.Columns = 4096
    write([giant], tmp_path / "in")
    write(tumor("Frames", NumberOfFrames=2_000_000_000)[:1], tmp_path / "in")
    write(tumor("Pixels", Rows=65535, Columns=65535), tmp_path / "in")
    write(healthy(), tmp_path / "in")
    result = run_cli("analyze", tmp_path / "in", "--json", "--device", "cpu", preexec_fn=under_memory_cap)
    *refused, last = map(json.loads, result.stdout.splitlines())
    assert [(line["verdict"], "is outside" in line["reason"]) for line in refused] == [("not_analyzed", True)] * 3
    assert last["verdict"] == "no_tumor_detected"

    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.dcm", encoded(giant))
        archive.filelist[0].file_size = 1 << 40
    assert (
        "expands to more than 8192 MB" in run_cli("analyze", tmp_path / "bomb.zip", preexec_fn=under_memory_cap).stderr
    )


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_corrupt_zip_gets_one_line(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "study.zip", "w", method) as archive:
        archive.writestr("a.dcm", encoded(tumor()[0]))
    content = (tmp_path / "study.zip").read_bytes()
    (tmp_path / "study.zip").write_bytes(content[:60] + b"\xff" * 40 + content[100:])
    (line,) = run_cli("analyze", tmp_path / "study.zip").stderr.splitlines()
    assert "study.zip is damaged" in line
