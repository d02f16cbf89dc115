"""Training the deployed networks, through MONAI's command line."""

import json
import socket
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_bundle.interface import SHIPPED
from monai_bundle.scripts.datasets.entry import Entry
from monai_bundle.scripts.datasets.manifest import read_manifests
from monai_bundle.scripts.errors import InputError
from monai_bundle.scripts.evaluation.calibrate import calibrate
from monai_bundle.scripts.evaluation.measure import Measures, SeriesMeasure, StudyMeasure
from monai_bundle.scripts.evaluation.perturbations import mirror
from monai_bundle.scripts.labels import Classes, read_classes
from monai_bundle.scripts.networks.deployed import BrainTumorNet
from monai_bundle.scripts.results import Assessment
from monai_bundle.scripts.training import processes
from monai_bundle.scripts.training.detector_data import DetectorBatches
from monai_bundle.scripts.training.export import check_output
from monai_bundle.scripts.training.optimizers import ConvMuon
from monai_bundle.scripts.training.slice_cache import build_slice_cache
from monai_bundle.scripts.training.weights import load_deployed
from sample_dicom.make_samples import segmentation
from tests import studies
from tests.datasets import BUNDLE_CLI, bundle_cli, configs, lesion_mask, write_dataset, write_picture
from tests.peers import free_port, node_process, push, run_cli, wait_for

WEIGHTS = SHIPPED / "models/model.pt"
BRIEF = ("--epochs", 1, "--batches_per_epoch", 3, "--batch_size", 4, "--val_interval", 1, "--learning_rate", 1e-5)
PLANTED = "Zebulonia"


def weights(bundle):
    return torch.load(bundle / "models/model.pt", weights_only=True)


def changed_parts(before, after):
    before, after = weights(before), weights(after)
    return {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}


def everything_in(folder):
    for path in filter(Path.is_file, folder.rglob("*")):
        yield str(path.relative_to(folder)).encode() + path.read_bytes()
        if zipfile.is_zipfile(path):
            yield from map(zipfile.ZipFile(path).read, zipfile.ZipFile(path).namelist())


def test_dicom_files_become_a_bundle_that_holds_no_name_and_whose_version_is_reported(tmp_path, pacs):
    site, data, first, second = (tmp_path / PLANTED / name for name in ("site", "data", "first", "second"))
    drawn = studies.tumor(f"{PLANTED}1")
    studies.write([*drawn, segmentation(drawn, lesion_mask())], site / "glioma" / PLANTED)
    studies.write(studies.series(mirror(studies.tumor_volume()), f"{PLANTED}2"), site / "glioma" / "told")
    studies.write(studies.healthy(f"{PLANTED}3"), site / "no tumor" / "a")
    studies.write(studies.series(mirror(studies.healthy_volume()), f"{PLANTED}4"), site / "no tumor" / "b")
    bundle_cli("run", *configs("prepare"), "--source", site, "--dataset_dir", data)
    options = ("--dataset_dir", data, *BRIEF)
    bundle_cli("run", *configs("train"), *options, "--initial_weights", WEIGHTS, "--output_dir", first)
    options += ("--initial_weights", first / "models/model.pt", "--output_dir", second, "--bundle_version", "7.1.0")
    bundle_cli("run", *configs("train", "train_classifier"), *options)

    assert (first / "models/calibration.json").exists() and changed_parts(SHIPPED, first) == {"detector"}
    assert changed_parts(first, second) == {"classifier"}
    assert read_classes(second) == Classes(("glioma",), typed_sequences=())
    record = json.loads((second / "models/training.json").read_text())
    assert (record["recipe"]["seed"], record["versions"]["torch"]) == (0, torch.__version__)
    assert record["data"]["train"]["images"] == {"glioma": 1, "no_tumor": 1} and record["data"]["train"]["sha256"]
    secrets = (PLANTED, PLANTED.upper(), str(tmp_path), str(SHIPPED), drawn[0].StudyInstanceUID)
    assert not [secret for content in everything_in(second) for secret in secrets if secret.encode() in content]
    assert not [path for path in second.rglob("*") if socket.gethostname() in path.name]

    port = free_port()
    flags = ("--port", port, "--data-dir", tmp_path / "node", "--quiet-seconds", 1, "--send-to", pacs.address)
    with node_process(tmp_path / "log", "serve", "--bundle", second, *flags):
        push(port, studies.tumor("New"))
        assert wait_for(lambda: pacs.headlines) == ["Tumor suspected"]
    assert "retrained 7.1.0" in studies.report_text(pacs.reports[0])


def test_class_folders_fine_tune_the_classifier_and_set_its_types(tmp_path):
    tumor, healthy = studies.tumor_volume().pixels, studies.healthy_volume().pixels
    for index in (11, 12, 13, 14):
        write_picture(tmp_path / f"site/glioma_tumor/{index}.png", tumor[index])
        write_picture(tmp_path / f"site/metastasis/{index}.png", tumor[index, :, ::-1])
        write_picture(tmp_path / f"site/no_tumor/{index}.png", healthy[index + 5])
    bundle_cli("run", *configs("prepare"), "--source", tmp_path / "site")
    bundle_cli("run", *configs("train", "train_classifier"), *BRIEF, "--initial_weights", WEIGHTS)
    trained = tmp_path / "runs/classifier"
    assert read_classes(trained) == Classes(("glioma", "metastasis"), typed_sequences=())
    assert (trained / "models/calibration.json").read_bytes() == (SHIPPED / "models/calibration.json").read_bytes()
    result = json.loads(run_cli("analyze", studies.SAMPLES / "glioblastoma", "--bundle", trained, "--json").stdout)
    assert (result["verdict"], result["tumor_type"]) == ("tumor_suspected", None)


def test_the_samples_train_with_one_command(tmp_path):
    (tmp_path / "sample_dicom").symlink_to(studies.SAMPLES)
    result = bundle_cli("run", *configs("train", "train_sample"), "--batches_per_epoch", 1, "--epochs", 1)
    assert "is in runs/sample, and is ready" in result.stderr


def test_the_stage_for_small_lesions_changes_that_network_alone(tmp_path):
    options = ("--dataset_dir", studies.SAMPLES, *BRIEF, "--val_splits", "[]")
    bundle_cli("run", *configs("train", "train_small_lesions"), *options)
    trained = tmp_path / "runs/small_lesions"
    assert changed_parts(SHIPPED, trained) == {"small_lesions"}
    for name in ("calibration.json", "template.npz"):
        assert (trained / "models" / name).read_bytes() == (SHIPPED / "models" / name).read_bytes()


def test_a_killed_training_ends_as_an_unbroken_one_does(tmp_path):
    data = write_dataset(tmp_path / "data", suffixes=["png"])
    options = ("run", *configs("train"), *data, *BRIEF, "--epochs", 4, "--learning_rate", 1e-3, "--output_dir")
    assert "not calibrated" in bundle_cli(*options, "whole").stderr
    assert "calibration.json" in run_cli("analyze", studies.SAMPLES, "--bundle", "whole").stderr
    with subprocess.Popen([*BUNDLE_CLI, *map(str, options), "cut"], stderr=subprocess.PIPE, text=True) as process:
        assert any("Epoch[1] " in line for line in process.stderr)
        process.kill()
    assert "Restored all variables" in bundle_cli(*options, "cut").stderr
    assert changed_parts(tmp_path / "whole", tmp_path / "cut") == set()
    curves = EventAccumulator(str(tmp_path / "whole.work")).Reload()
    assert [[point.step for point in curves.Scalars(name)] for name in ("loss", "val_slice_auc")] == [[1, 2, 3, 4]] * 2


def test_two_processes_train_one_bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launcher = [*torchrun, f"--master-port={free_port()}", "-m", "monai.bundle"]
    data = write_dataset(tmp_path / "data", suffixes=["png"])
    options = (*configs("train", "multi_gpu_train"), *data, *BRIEF, "--device_name", "cpu")
    assert bundle_cli("run", *options, launcher=launcher).stderr.count("Epoch[1] ") == 1
    assert json.loads((tmp_path / "runs/detector/models/training.json").read_text())["recipe"]["processes"] == 2
    assert changed_parts(SHIPPED, tmp_path / "runs/detector") == {"detector"}


@pytest.mark.parametrize("target", [SHIPPED, SHIPPED / "models", SHIPPED.parent])
def test_training_never_writes_into_the_shipped_bundle(target):
    with pytest.raises(InputError, match="output_dir"):
        check_output(str(SHIPPED), str(target))


def test_known_classes_keep_their_weights_in_a_new_list():
    network = load_deployed(BrainTumorNet(Classes(("pituitary", "pineal"))), str(WEIGHTS), "classifier", False, None)
    assert torch.equal(
        network.classifier.head[2].weight[[0, 2]], weights(SHIPPED)["classifier.head.2.weight"][2:].float()
    )


@pytest.mark.parametrize(
    ("tumors", "healthy"), [([0.9, 0.99], [0.001, 0.002]), ([0.3, 0.5, 0.9, 0.95], [0.1, 0.2, 0.4, 0.8])]
)
def test_a_calibration_clears_no_tumor_that_it_was_shown(tumors, healthy):
    entry = Entry(Path("a.nii"), "tumor", "val", "", "")
    measured = [
        StudyMeasure((SeriesMeasure(replace(entry, label=label), Assessment(used=True, score=score)),))
        for label, scores in (("tumor", tumors), ("no_tumor", healthy))
        for score in scores
    ]
    fit = calibrate(Measures(measured, []))
    assert fit.abnormal_threshold < 1  # other areas are off only while calibration measures
    cleared = [
        score for score in tumors + healthy if fit.score(torch.tensor(score).logit().item()) < fit.doubtful_threshold
    ]
    assert cleared == [score for score in healthy if score < min(tumors)]


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_a_loaders_workers_start_with_thousands_of_masks(tmp_path, start_method):
    _, folder, _, name = write_dataset(tmp_path / "data", suffixes=["png"], splits=["train"])
    slices = build_slice_cache(read_manifests(folder, name))
    many = [replace(slices[0], mask=slices[0].mask.clone()) for _ in range(1500)] + slices
    batches = DetectorBatches(many, {"picture_lesion": 1}, batch_size=2, batches=2)
    loader = processes.make_loader(batches, 1, batch_size=None, multiprocessing_context=start_method)
    assert [batch["image"].shape for batch in loader] == [(2, 2, 224, 224)] * 2


@pytest.mark.parametrize(("cores", "shared_mb", "workers"), [(64, 8000, 12), (4, 8000, 3), (64, 64, 0), (64, 160, 2)])
def test_loader_workers_fit_a_containers_cores_and_shared_memory(monkeypatch, cores, shared_mb, workers):
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": shared_mb << 20}))
    assert processes.loader_workers(torch.device("cuda"), 32) == workers


def test_muon_steps_as_pytorchs_own_does():
    layer = torch.nn.Conv2d(16, 32, 1).to(memory_format=torch.channels_last)
    matrix, before = layer.weight.detach().flatten(1).clone(), layer.weight.detach().clone()
    ours = ConvMuon(layer, lr=0.01, weight_decay=0.1)
    theirs = torch.optim.Muon([matrix], 0.01, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for seed in range(3):
        matrix.grad = torch.randn(32, 16, generator=torch.Generator().manual_seed(seed))
        layer.weight.grad = matrix.grad[:, :, None, None].clone()
        ours.step()
        theirs.step()
    assert (layer.weight.flatten(1) - matrix).norm() < 0.05 * (layer.weight - before).norm()
