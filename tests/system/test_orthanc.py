"""The node between DCMTK and a real Orthanc."""

import csv
import re
import subprocess

import pytest
import requests

from tests.bench import read_records, stored_in
from tests.peers import Orthanc, free_port, is_listening, node_process, program, push, run_cli, started, wait_for
from tests.studies import ROOT, SAMPLES, changed, encoded, healthy, tumor


@pytest.fixture
def node_port():
    return free_port()


@pytest.fixture
def serve(tmp_path, node_port):
    common = ("--port", node_port, "--data-dir", tmp_path / "data", "--quiet-seconds", 2)
    return lambda *arguments: node_process(tmp_path / "node.log", "serve", *common, *arguments)


def test_storescu_to_the_node_to_orthanc(tmp_path, serve, node_port):
    with Orthanc().running(tmp_path) as orthanc, serve("--send-to", orthanc.address):
        for study in ("glioblastoma", "healthy"):
            for called, port in (("ORTHANC", orthanc.dicom_port), ("BRAINAI", node_port)):
                subprocess.run(
                    [program("storescu"), "-xt", "+sd", "-aec", called, "127.0.0.1", str(port), SAMPLES / study],
                    check=True,
                )
        wait_for(lambda: len(orthanc.series("SR") + orthanc.series("OT")) == 3)
        assert (len(orthanc.get("patients")), len(orthanc.get("studies"))) == (2, 2)
        found = set()
        for series in orthanc.series("SR") + orthanc.series("OT"):
            patient = orthanc.get(f"series/{series['ID']}/patient")["MainDicomTags"]["PatientID"]
            found.add((patient, series["MainDicomTags"]["Modality"], series["MainDicomTags"]["SeriesDescription"]))
            (tmp_path / "got.dcm").write_bytes(
                requests.get(f"{orthanc.url}/instances/{series['Instances'][0]}/file").content
            )
            assert (
                "Error"
                not in subprocess.run(
                    [program("dciodvfy"), tmp_path / "got.dcm"], capture_output=True, text=True
                ).stderr
            )
    assert found == {
        ("SAMPLE-GLIOBLASTOMA", "SR", "AI research: Tumor suspected"),
        ("SAMPLE-GLIOBLASTOMA", "OT", "AI research: Tumor suspected"),
        ("SAMPLE-HEALTHY", "SR", "AI research: No tumor detected"),
    }


def test_orthanc_shows_one_patient_with_one_name(tmp_path, make_bench):
    images = tumor(
        SpecificCharacterSet=["", "ISO 2022 IR 87"], PatientName="Test^Name=試験^名前", IssuerOfPatientID="SITE"
    )
    with Orthanc().running(tmp_path) as orthanc:
        orthanc.upload(encoded(images[0]))
        make_bench(destinations=[orthanc.address]).receive(images).wait()
        tags = [orthanc.get(f"instances/{instance}/simplified-tags") for instance in orthanc.get("instances")]
        assert (len(tags), len(orthanc.get("patients"))) == (3, 1)
    assert len({(one["PatientName"], one["IssuerOfPatientID"]) for one in tags}) == 1


def test_stow_rs_with_tls_and_a_token(tmp_path, make_bench, certificates):
    """A proxy ends TLS, as in most hospitals. The HTTPS server in Debian 12's Orthanc crashes."""
    (tmp_path / "token.lua").write_text(
        "function IncomingHttpRequestFilter(method, uri, ip, user, headers) "
        "return headers['authorization'] == 'Bearer right' end"
    )
    orthanc, port = Orthanc(), free_port()
    listen = (
        f"OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,cert={certificates}/peer.pem,key={certificates}/peer.key"
    )
    with (
        orthanc.running(tmp_path, LuaScripts=[str(tmp_path / "token.lua")]),
        started([program("socat"), listen, f"TCP:127.0.0.1:{orthanc.http_port}"], tmp_path / "proxy.log"),
    ):
        wait_for(lambda: is_listening(port))
        url = f"https://127.0.0.1:{port}"
        destinations = [{"name": token, "url": f"{url}/dicom-web", "token": token} for token in ("right", "wrong")]
        distrustful = make_bench(destinations=destinations[:1], tls={"authorities": certificates / "stranger.pem"})
        assert "TLS failed" in distrustful.receive(healthy()).wait().record.deliveries[0].error
        bench = make_bench(destinations=destinations, tls={"authorities": certificates / "ca.pem"})
        right, wrong = bench.receive(tumor()).wait().record.deliveries
        stored = requests.get(
            f"{url}/instances", headers={"Authorization": "Bearer right"}, verify=certificates / "ca.pem"
        ).json()
    assert (right.state, wrong.state, len(stored)) == ("delivered", "pending", 2)
    assert "403" in wrong.error


def test_the_documented_lua_script_routes_brain_mr_without_a_loop(tmp_path, serve, node_port):
    (tmp_path / "route.lua").write_text(
        re.search(r"```lua\n(.*?)```", (ROOT / "docs/connecting.md").read_text(), re.S)[1]
    )
    routing = {
        "LuaScripts": [str(tmp_path / "route.lua")],
        "StableAge": 2,
        "DicomModalities": {"brainai": ["BRAINAI", "127.0.0.1", node_port]},
    }
    with Orthanc().running(tmp_path, **routing) as orthanc, serve("--send-to", orthanc.address):
        push(
            orthanc.dicom_port,
            healthy("Knee", BodyPartExamined="KNEE", StudyDescription="MRI knee")[:3] + tumor(),
            called="ORTHANC",
        )
        wait_for(lambda: "no further report" in (tmp_path / "node.log").read_text())
        assert len(orthanc.series("SR")) == len(read_records(stored_in(tmp_path / "data"))) == 1


def test_pull_by_each_key_with_c_get_and_c_move_and_resume(tmp_path, serve, node_port):
    known = {"DicomModalities": {"brainai": ["BRAINAI", "127.0.0.1", node_port]}}
    with Orthanc().running(tmp_path, **known) as orthanc, serve("--send-to", orthanc.address, "--quiet-seconds", 600):
        images = (
            tumor("A", AccessionNumber="=1+1") + healthy("B", StudyDate="20200301") + healthy("C", StudyDate="20210101")
        )
        push(orthanc.dicom_port, images, called="ORTHANC")

        def pull(*arguments):
            result = run_cli("pull", "--from", orthanc.address, "--data-dir", tmp_path / "data", *arguments)
            assert result.returncode == 0, result.stderr
            with open("results.csv", encoding="utf-8-sig") as file:
                return sorted((row["accession_number"], row["verdict"]) for row in csv.DictReader(file))

        def received():
            return sum(trail.read_text().count('"received"') for trail in (tmp_path / "data/audit").iterdir())

        assert pull("--accession", "=1+1") == [("'=1+1", "tumor_suspected")]
        assert pull("--since", "2020-01-01", "--until", "2020-12-31", "--move") == [
            ("'=1+1", "tumor_suspected"),
            ("B", "no_tumor_detected"),
        ]
        assert (received(), orthanc.series("SR")) == (25 + 36, [])
        assert pull("--patient-id", "SAMPLE-C", "--send") == [("C", "no_tumor_detected")]
        assert len(wait_for(lambda: orthanc.series("SR"))) == 1


@pytest.mark.parametrize("flags", [(), ("--move",)], ids=["C-GET", "C-MOVE"])
def test_pull_gets_everything_from_a_pacs_that_cuts_its_lists_and_holds_private_objects(
    tmp_path, serve, node_port, flags
):
    known = {"DicomModalities": {"brainai": ["BRAINAI", "127.0.0.1", node_port]}, "UnknownSopClassAccepted": True}
    head = healthy()
    private = [
        changed(head[:1], SOPClassUID=sop_class, SOPInstanceUID=f"1.2.{number}", PixelData=...)[0]
        for number, sop_class in enumerate(["1.3.46.670589.11.0.0.12.2", "1.3.12.2.1107.5.9.1"])
    ]
    scouts = [healthy(description=f"scout {number}", ImageType=["LOCALIZER"])[0] for number in range(6)]
    others = [healthy(f"P{number}", PatientID=f"P{number}")[0] for number in range(6)]
    others += healthy("CT", SOPClassUID="1.2.840.10008.5.1.4.1.1.2", Modality="CT")[:1]
    with Orthanc().running(tmp_path, LimitFindResults=5, **known) as orthanc, serve("--quiet-seconds", 600):
        for image in (*others, *scouts, *private, *head):
            orthanc.upload(encoded(image))
        result = run_cli(
            "pull", "--from", orthanc.address, "--data-dir", tmp_path / "data", "--since", "2020-01-01", *flags
        )
    assert result.returncode == 0, result.stderr
    with open("results.csv", encoding="utf-8-sig") as file:
        verdicts = {row["patient_id"]: row["verdict"] for row in csv.DictReader(file)}
    assert verdicts == {f"P{number}": "not_analyzed" for number in range(6)} | {"SAMPLE-ONE": "no_tumor_detected"}
    assert max(record.images for record in read_records(stored_in(tmp_path / "data"))) == 36 + 6 + 2
