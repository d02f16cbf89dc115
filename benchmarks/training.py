"""Training images a second on the sample heads, in the second epoch. It uses a GPU if there is one."""

import re
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import torch
from monai import transforms
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedTrainer
from torch.nn import functional

from monai_bundle.interface import SHIPPED
from monai_bundle.scripts.datasets.manifest import read_manifests
from monai_bundle.scripts.hardware import choose_device
from monai_bundle.scripts.labels import CONTENT_CLASSES
from monai_bundle.scripts.networks.deployed import BrainTumorNet
from monai_bundle.scripts.training.detector_loss import DetectorLoss
from monai_bundle.scripts.training.engine import prepare_batch
from monai_bundle.scripts.training.processes import loader_workers
from monai_bundle.scripts.training.slice_cache import build_slice_cache
from monai_bundle.scripts.transforms.inputs import CROP_PIXELS, ClassifierInput, DetectorInput
from tests.studies import SAMPLES

from .timing import compare, medians

BATCH_SIZE, ROUNDS = 32, 3
DEVICE = choose_device()
BATCHES = 200 if DEVICE.type == "cuda" else 20


def ours(overlays: list[str]) -> float:
    """Through the bundle CLI, as its log gives the rate. The run is ended there."""
    configs = [str(SHIPPED / "configs" / name) for name in ("train.yaml", *overlays)]
    with TemporaryDirectory() as folder:
        options = {"config_file": configs, "dataset_dir": SAMPLES, "output_dir": f"{folder}/out", "epochs": 3}
        options |= {
            "batches_per_epoch": BATCHES,
            "batch_size": BATCH_SIZE,
            "initial_weights": SHIPPED / "models/model.pt",
        }
        command = [sys.executable, "-m", "monai.bundle", "run", *(f"--{key}={value}" for key, value in options.items())]
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
            lines = (re.search(r"Epoch\[2\] .*images_per_second: ([\d.e+]+)", line) for line in process.stderr or ())
            rate = float(next(filter(None, lines))[1])
            process.kill()
    return BATCHES * BATCH_SIZE / rate


def for_detector(item: Mapping[str, Any]) -> dict[str, Any]:
    label = {
        **dict.fromkeys(("map", "abnormal_map"), functional.avg_pool2d(functional.pad(item["mask"], (4,) * 4), 8)[0]),
        "type": torch.tensor(0),
        "content": torch.ones(len(CONTENT_CLASSES), dtype=torch.bool),
    }
    return {"image": DetectorInput()(item["image"])[0].contiguous(), "label": label}


def for_classifier(item: Mapping[str, Any]) -> dict[str, Any]:
    box = torch.tensor([[50.0, 50, 50 + CROP_PIXELS, 50 + CROP_PIXELS]])
    return {"image": ClassifierInput()(item["image"], box)[0].contiguous(), "label": int(item["mask"].any())}


def stock(part: str) -> float:
    """The same network and loss in fp32, with Adam, on slices held in memory. It augments less than we do."""
    slice_cache = build_slice_cache(read_manifests(str(SAMPLES)))
    items = [
        {"image": s.image[None] / 255, "mask": (s.image * 0 if s.mask is None else s.mask)[None] / 255}
        for s in slice_cache
    ]
    both = ("image", "mask")
    steps = [
        transforms.RandFlipd(both, 0.5, spatial_axis=1),
        transforms.RandAffined(both, prob=1, rotate_range=0.3, translate_range=(10, 10), scale_range=(0.2, 0.2)),
        transforms.RandGaussianSmoothd("image", prob=0.45),
        transforms.RandAdjustContrastd("image", 1, (0.7, 1.4)),
        transforms.RandBiasFieldd("image", prob=1),
        transforms.RandRicianNoised("image", 0.5, std=0.05),
        transforms.EnsureTyped(both, dtype=torch.float32, track_meta=False),
        for_detector if part == "detector" else for_classifier,
    ]
    chosen = [items[index % len(items)] for index in range(BATCHES * BATCH_SIZE)]
    loader = DataLoader(Dataset(chosen, transforms.Compose(steps)), loader_workers(DEVICE), batch_size=BATCH_SIZE)
    network = BrainTumorNet().get_submodule(part).to(DEVICE)
    loss = DetectorLoss() if part == "detector" else torch.nn.CrossEntropyLoss()
    optimizer = torch.optim.Adam(network.parameters())
    trainer = SupervisedTrainer(
        DEVICE, 2, loader, network, optimizer, loss, prepare_batch=prepare_batch, decollate=False
    )
    trainer.logger.setLevel("WARNING")
    trainer.run()
    return trainer.state.times["EPOCH_COMPLETED"]


def main() -> None:
    for part, overlays in (("detector", []), ("classifier", ["train_classifier.yaml"])):
        measures = {"pacs-node": partial(ours, overlays), "stock SupervisedTrainer": partial(stock, part)}
        compare(f"The {part}, on {DEVICE}", medians(measures, ROUNDS), BATCHES * BATCH_SIZE)
