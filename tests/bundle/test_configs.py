"""The bundle through MONAI's own command line."""

import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from PIL import Image

from monai_bundle.scripts.training.export import start_bundle
from pacs_node.analyze.bundle import SHIPPED
from tests.peers import run_cli
from tests.studies import SAMPLES, healthy_volume, tumor_volume


def bundle_cli(*arguments):
    result = subprocess.run(
        [sys.executable, "-m", "monai.bundle", *map(str, arguments)], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """The samples stand in for both splits. That shows that the commands work, and the weights are thrown away."""
    folder = tmp_path_factory.mktemp("dataset")
    mask = np.zeros(tumor_volume().pixels.shape, np.uint8)
    mask[10:17, 100:170, 175:212] = 1
    for name, pixels, spacing in (
        ("tumor", tumor_volume().pixels, (0.78, 0.78, 6.5)),
        ("mask", mask, (0.78, 0.78, 6.5)),
        ("healthy", healthy_volume(6).pixels, (1, 1, 6)),
    ):
        image = sitk.GetImageFromArray(pixels)
        image.SetSpacing(spacing)
        sitk.WriteImage(image, folder / f"{name}.nii")
        Image.fromarray((pixels[13] * (255 / pixels[13].max())).astype(np.uint8)).save(folder / f"{name}.png")
    rows = [
        f"{image}.{suffix},{mask and f'{mask}.{suffix}'},{label},{sequence},{split},=1+{image}.{suffix}"
        for split in ("train", "val")
        for suffix in ("nii", "png")
        for image, mask, label, sequence in (("tumor", "mask", "glioma", "T1c"), ("healthy", "", "no_tumor", "T1"))
    ]
    (folder / "list.csv").write_text("\n".join(["image,mask,label,sequence,split,study", *rows]))
    return ("--dataset_dir", folder, "--manifests", "list.csv")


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
    assert sorted(record.outcome.verdict for record in records) == ["no_tumor_detected", "tumor_suspected"]
    for outcome in (record.outcome for record in records):
        for other in (by_bundle[outcome.study_uid], by_command[outcome.study_uid]):
            assert (other["verdict"], other["score"]) == (outcome.verdict, pytest.approx(outcome.score, abs=1e-6))


def test_both_stages_and_calibration_give_a_bundle_that_the_node_runs(tmp_path, dataset):
    configs, brief = (
        SHIPPED / "configs",
        ("--epochs", 1, "--batches_per_epoch", 40, "--batch_size", 2, "--val_interval", 1),
    )
    brief += ("--learning_rate", 1e-5, *dataset)
    first, second = tmp_path / "first", tmp_path / "second"
    bundle_cli(
        "run",
        "--config_file",
        configs / "train.yaml",
        "--initial_weights",
        SHIPPED / "models/model.pt",
        "--output_dir",
        first,
        *brief,
    )
    overlaid = str([str(configs / "train.yaml"), str(configs / "train_classifier.yaml")])
    bundle_cli(
        "run", "--config_file", overlaid, "--initial_weights", first / "models/model.pt", "--output_dir", second, *brief
    )
    weights = [torch.load(folder / "models/model.pt", weights_only=True) for folder in (SHIPPED, first, second)]
    for before, after, part in zip(weights, weights[1:], ("detector", "classifier"), strict=False):
        assert {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])} == {part}

    assert "calibration.json" in run_cli("analyze", SAMPLES, "--bundle", second).stderr
    bundle_cli("run", "calibrate", "--config_file", second / "configs/evaluate.yaml", *dataset)
    result = run_cli("analyze", SAMPLES / "glioblastoma", "--bundle", second, "--json")
    assert json.loads(result.stdout)["verdict"] == "tumor_suspected"


def test_training_never_writes_into_the_shipped_bundle():
    with pytest.raises(ValueError, match="output_dir"):
        start_bundle(str(SHIPPED), str(SHIPPED))


def test_evaluation_writes_a_row_for_each_study_and_one_page(tmp_path, dataset):
    bundle_cli("run", "--config_file", SHIPPED / "configs/evaluate.yaml", "--output_dir", tmp_path, *dataset)
    with (tmp_path / "studies.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["study"], row["verdict"], row["right"]) for row in csv.DictReader(file)]
    assert rows == [("'=1+tumor.nii", "tumor_suspected", "True"), ("'=1+healthy.nii", "no_tumor_detected", "True")]
    figures = {figure["name"]: figure for figure in json.loads((tmp_path / "figures.json").read_text())}
    assert figures["No tumor: cleared"]["value"] == 1 and figures["No tumor: cleared"]["low"] < 0.3
    assert (tmp_path / "report.html").read_text().count("data:image/png") >= 3


def test_the_network_takes_and_gives_what_the_metadata_says(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SHIPPED))
    configs = SHIPPED / "configs"
    bundle_cli(
        "verify_net_in_out",
        "network_def",
        "--meta_file",
        configs / "metadata.json",
        "--config_file",
        configs / "inference.yaml",
    )


def test_the_weights_are_small():
    assert sum(path.stat().st_size for path in (SHIPPED / "models").iterdir()) < 16e6
