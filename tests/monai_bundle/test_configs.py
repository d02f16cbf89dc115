"""The bundle through MONAI's own command line."""

import csv
import json
import shutil
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
import torch
from packaging.version import Version

from monai_bundle.interface import SHIPPED
from monai_bundle.scripts.networks.deployed import BrainTumorNet
from monai_bundle.scripts.transforms.inputs import DetectorInput
from tests.datasets import bundle_cli, write_dataset
from tests.peers import run_cli
from tests.studies import SAMPLES, tumor_volume

CONFIGS = SHIPPED / "configs"


def test_a_renamed_copy_of_the_bundle_and_the_node_give_the_same_scores(tmp_path, bench):
    copy = shutil.copytree(SHIPPED, tmp_path / "other name")
    bundle_cli(
        "run", "--config_file", copy / "configs/inference.yaml", "--dataset_dir", SAMPLES, "--output_dir", tmp_path
    )
    by_bundle = {line["study"]: line for line in map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())}
    by_command = {
        line["study_uid"]: line for line in map(json.loads, run_cli("analyze", SAMPLES, "--json").stdout.splitlines())
    }
    records = bench.receive([path.read_bytes() for path in SAMPLES.glob("*/*.dcm")]).wait().records
    assert sorted(record.verdict for record in records) == ["no_tumor_detected", "tumor_suspected"]
    for result in records:
        for other in (by_bundle[result.study_uid], by_command[result.study_uid]):
            assert (other["verdict"], other["score"]) == (result.verdict, pytest.approx(result.score, abs=1e-6))


def test_evaluation_writes_a_row_for_each_study_and_one_page(tmp_path):
    dataset = write_dataset(tmp_path / "data")
    bundle_cli("run", "--config_file", SHIPPED / "configs/evaluate.yaml", "--output_dir", tmp_path, *dataset)
    with (tmp_path / "studies.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["study"], row["verdict"], row["right"]) for row in csv.DictReader(file)]
    assert rows == [("'=1+tumor.nii", "tumor_suspected", "True"), ("'=1+healthy.nii", "no_tumor_detected", "True")]
    with (tmp_path / "pictures.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["image"], row["label"], row["detected"], row["tumor_type"]) for row in csv.DictReader(file)]
    assert rows == [("tumor.png", "glioma", "True", "glioma"), ("healthy.png", "no_tumor", "False", "")]
    figures = {figure["name"]: figure for figure in json.loads((tmp_path / "figures.json").read_text())}
    assert figures["No tumor: cleared"]["value"] == 1 and figures["No tumor: cleared"]["low"] < 0.3
    assert (tmp_path / "report.html").read_text().count("data:image/png") >= 3


def test_the_network_takes_and_gives_what_the_metadata_says_and_exports_with_equal_outputs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SHIPPED))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    common = ("network_def", "--meta_file", CONFIGS / "metadata.json", "--config_file", CONFIGS / "inference.yaml")
    bundle_cli("verify_net_in_out", *common)
    common += ("--ckpt_file", SHIPPED / "models/model.pt")
    bundle_cli("ckpt_export", *common, "--filepath", tmp_path / "model.ts")
    bundle_cli("onnx_export", *common, "--filepath", tmp_path / "model.onnx", "--use_trace", True)

    network = BrainTumorNet().eval()
    network.load_state_dict(torch.load(SHIPPED / "models/model.pt", weights_only=True))
    image = DetectorInput()(torch.from_numpy(tumor_volume().pixels[13:14, 16:240, 16:240] / 1500)).contiguous()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    with torch.no_grad():
        expected = network(image)
        torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(image), expected, atol=1e-4, rtol=0)
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: image.numpy()})[0], expected, atol=1e-3)


def test_the_configs_have_the_model_zoos_ids(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SHIPPED))
    code = f"""
from monai.bundle import create_workflow
for name, kind in (("train", "train"), ("inference", "infer")):
    workflow = create_workflow(None, "{CONFIGS}/" + name + ".yaml", workflow_type=kind, dataset_dir="{SAMPLES}")
    print("missing", workflow.check_properties())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).count("missing []") == 2


def test_the_bundle_has_the_model_zoos_files_and_metadata():
    for name in ("LICENSE", "docs/README.md", "docs/data_license.txt", "models/model.pt"):
        assert (SHIPPED / name).stat().st_size
    assert sum(path.stat().st_size for path in (SHIPPED / "models").iterdir()) < 16e6
    metadata = json.loads((CONFIGS / "metadata.json").read_text())
    assert metadata["version"] in metadata["changelog"]
    assert {"schema", "monai_version", "pytorch_version", "numpy_version", "task", "authors", "copyright"} < set(
        metadata
    )
    assert [list(tensors) for tensors in metadata["network_data_format"].values()] == [["image"], ["pred"]]
    for package, least in metadata["required_packages_version"].items():
        assert Version(version(package)) >= Version(least)


def test_a_users_mistake_gets_one_line_and_no_traceback(tmp_path):
    result = bundle_cli("run", "--config_file", CONFIGS / "train.yaml", "--dataset_dir", tmp_path, check=False)
    assert result.returncode and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith(f"Error: There is no manifest.csv in {tmp_path}")


def test_each_of_two_bundles_in_one_process_runs_as_named_or_is_refused(tmp_path):
    for name in ("first", "second", "edited"):
        copy = shutil.copytree(SHIPPED, tmp_path / name)
        metadata = json.loads((copy / "configs/metadata.json").read_text())
        (copy / "configs/metadata.json").write_text(json.dumps(metadata | {"name": name}))
    (tmp_path / "edited/scripts/more.py").write_text("")
    code = f"""
from monai.bundle import run
for name in ("second", "first", "edited"):
    root = "../" + name
    run(config_file=root + "/configs/inference.yaml", dataset_dir="{SAMPLES}/glioblastoma", output_dir=root)
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path / "first", capture_output=True, text=True)
    assert [json.loads(path.read_text())["model"]["name"] for path in sorted(tmp_path.glob("*/results.jsonl"))] == [
        "first",
        "second",
    ]
    assert result.stderr.splitlines()[-1].startswith(f"Error: The bundle {tmp_path / 'edited'} cannot run here")
