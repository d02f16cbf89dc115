"""The papers' experiments."""

import csv
import json

import numpy as np
import pytest
import torch
import yaml
from sklearn.model_selection import ParameterGrid

from monai_bundle.interface import SHIPPED
from monai_bundle.scripts.networks.mpfan import ABLATIONS, MPFAN
from monai_bundle.scripts.papers.scores import figures
from tests.datasets import bundle_cli, configs, write_dataset

SWEEPS = yaml.safe_load((SHIPPED / "configs/sweep.yaml").read_text())["sweeps"]


def test_the_sweeps_hold_the_papers_experiments():
    sizes = {name: len(ParameterGrid(grid)) for name, grid in SWEEPS.items()}
    assert sizes == {"papers": 9, "mpfan_optimizers": 5, "mpfan_ablations": 1 + 8, "pcnn_grid": 72, "baselines": 2}


def test_every_experiment_runs_and_a_sweep_resumes(tmp_path):
    """Of PCNN's grid, each value of each setting runs. Most runs of MPFAN have small dense layers, to be quick."""
    _, folder, *_ = write_dataset(tmp_path / "data", suffixes=["png"], splits=["train", "val", "test"])
    (grid,) = SWEEPS["pcnn_grid"]
    runs = [{key: [values[index % len(values)]] for key, values in grid.items()} for index in range(4)]
    runs += [{"dense": [[16, 8]]} | entry for name in ("mpfan_optimizers", "mpfan_ablations") for entry in SWEEPS[name]]
    runs += [{"overlays": ["mpfan", "mpfan tuned_mpfan", "pcnn tuned_pcnn", "mpfan densenet"]}]
    overlay = {"sweeps::some": runs, "sweep": "some", "overrides": {"epochs": 1, "manifests": "list.csv"}}
    (tmp_path / "some.json").write_text(json.dumps(overlay))
    command = ("run", "--config_file", [str(SHIPPED / "configs/sweep.yaml"), "some.json"], "--dataset_dir", folder)
    first = bundle_cli(*command)
    with (tmp_path / "runs/sweeps/some/table.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(ParameterGrid(runs)) and all(0 <= float(row["auc"]) <= 1 for row in rows)
    assert all(f"| {row['run']} | 1 | {row['accuracy']} |" in first.stdout for row in rows)
    (tmp_path / "runs/sweeps/some/mpfan/figures.json").unlink()
    again = bundle_cli(*command)
    assert (
        again.stdout.partition("| run")[1:] == first.stdout.partition("| run")[1:] and "Epoch[1] " not in again.stderr
    )
    assert "Found 2 test images with a duplicate in train" in again.stderr


def test_another_split_column_is_used(tmp_path):
    _, folder, *_ = write_dataset(tmp_path / "data")
    rows = [
        f"{name}.png,{label},unused,{split}"
        for name, label in (("tumor", "tumor"), ("healthy", "no"))
        for split in ("train", "test", "")
    ]
    (folder / "slices.csv").write_text("\n".join(["image,label,split,paper_split", *rows]))
    options = ("--dataset_dir", folder, "--split_column", "paper_split", "--epochs", 1)
    bundle_cli("run", *configs("train", "papers/pictures", "papers/pcnn"), *options)
    result = json.loads((tmp_path / "runs/pcnn/figures.json").read_text())
    assert (result["classes"], result["pictures"]) == (["no_tumor", "tumor"], 2)


def test_each_ablation_is_another_network():
    networks = [MPFAN(dense=(8, 8), ablation=name) for name in (None, *ABLATIONS)]
    assert len({repr(network) for network in networks}) == len(networks)
    assert all(network(torch.zeros(1, 3, 120, 120)).shape == (1, 4) for network in networks)


def test_the_figures_are_those_of_the_confusion_matrix():
    tumor = np.array([0.9, 0.8, 0.7, 0.4, 0.6, 0.55, 0.2, 0.1, 0.1, 0.1])
    result = figures(np.stack([1 - tumor, tumor], 1), np.array([1] * 4 + [0] * 6))
    expected = {
        "accuracy": 0.7,
        "sensitivity": 3 / 4,
        "specificity": 4 / 6,
        "precision": 3 / 5,
        "f1": 2 / 3,
        "auc": 22 / 24,
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected)
