"""The pipeline that one would write with stock parts and our weights: every slice, one at a time, in plain fp32.

It borrows our input transforms and our joining of maps into regions, so that its scores are like ours. It does less
than the node: no checks of content or coverage, no midline and no outlines.
"""

import ctypes
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import files
from pathlib import Path

import numpy as np
import torch
from monai import transforms
from torch import Tensor

from monai_bundle.interface import SHIPPED
from monai_bundle.scripts.analysis.calibration import read_calibration
from monai_bundle.scripts.analysis.networks import CLASSIFIED_SLICES, SECOND_LOOK_LOGIT
from monai_bundle.scripts.analysis.regions import best_sections, blend_slices, find_regions, fine_maps
from monai_bundle.scripts.labels import TUMOR_TYPES
from monai_bundle.scripts.networks.deployed import BrainTumorNet
from monai_bundle.scripts.transforms.inputs import ClassifierInput, DetectorInput

Loader = Callable[[Path], tuple[Tensor, float]]
"""From a series' folder to its pixels (slices, rows, columns) and the distance between slices."""


@dataclass(frozen=True)
class Found:
    score: float
    tumor_type: str
    picture: Tensor
    box: Tensor


def shipped_network() -> BrainTumorNet:
    network = BrainTumorNet()
    network.load_state_dict(torch.load(SHIPPED / "models/model.pt", weights_only=True))
    return network.eval()


def load_image(folder: Path) -> tuple[Tensor, float]:
    image = transforms.LoadImage(reader="PydicomReader")(folder)
    return image.as_tensor().permute(2, 1, 0), float(image.pixdim[2])


def deploy_loader() -> Loader:
    """MONAI Deploy's loader, selector and volume operators, called directly, which spares them its scheduler."""
    runtime = next(file for file in files("nvidia-cuda-runtime") or () if file.name.startswith("libcudart.so"))
    ctypes.CDLL(str(runtime.locate()), ctypes.RTLD_GLOBAL)
    from monai.deploy import operators
    from monai.deploy.core import Fragment

    logging.disable(logging.WARNING)  # the selector warns at every call that it has no rules
    fragment = Fragment()
    loader = operators.DICOMDataLoaderOperator(fragment, name="loader")
    selector = operators.DICOMSeriesSelectorOperator(fragment, name="selector")
    converter = operators.DICOMSeriesToVolumeOperator(fragment, name="converter")

    def load(folder: Path) -> tuple[Tensor, float]:
        image = converter.convert_to_image(selector.filter(None, loader.load_data_to_studies(folder)))
        return torch.from_numpy(image.asnumpy().astype(np.float32)), image.metadata()["depth_pixel_spacing"]

    return load


def stock_loaders() -> dict[str, Loader]:
    return {"stock, LoadImage": load_image, "stock, MONAI Deploy": deploy_loader()}


class StockPipeline:
    def __init__(self, device: str = "cpu", compiled: bool = False) -> None:
        network, self.device = shipped_network().to(device), device
        self.detector, self.classifier = network.detector, network.classifier
        if compiled:
            self.detector, self.classifier = (torch.compile(part, dynamic=True) for part in network.children())
        self.batch_size = 16 if device == "cpu" else 256
        self.calibration = read_calibration(SHIPPED / "models/calibration.json")
        self.scale = transforms.ScaleIntensityRangePercentiles(0.5, 99.8, 0, 1, clip=True)
        self.crop = transforms.CropForeground(lambda volume: volume > 0.09, margin=4, allow_smaller=False)
        self.resize = transforms.Compose(
            [transforms.Resize(224, size_mode="longest", mode="bilinear"), transforms.SpatialPad((224, 224))]
        )
        self.detector_input, self.classifier_input = DetectorInput(), ClassifierInput()

    @torch.no_grad()
    def analyze(self, pixels: Tensor, spacing_mm: float) -> list[Found]:
        slices = [self.resize(one[None]).as_tensor() for one in self.crop(self.scale(pixels))]
        inputs = torch.cat([self.detector_input(one) for one in slices]).contiguous()
        maps = self._maps(inputs)
        if (unclear := maps.amax((1, 2, 3)) > SECOND_LOOK_LOGIT).any():
            maps[unclear] = (maps[unclear] + self._maps(inputs[unclear].flip(-1)).flip(-1)) / 2
        logits = blend_slices(fine_maps(maps)[:, 0].numpy(), np.arange(len(maps)) * spacing_mm)
        found = []
        for region in find_regions(logits):
            if (score := self.calibration.score(region.peak)) >= self.calibration.suspected_threshold:
                indices, boxes = best_sections(region, logits, CLASSIFIED_SLICES)
                crops = self.classifier_input(torch.cat([slices[i] for i in indices]), boxes).contiguous()
                named = self.classifier(torch.cat([crops, crops.flip(-1)]).to(self.device)).mean(0)
                found.append(Found(score, TUMOR_TYPES[int(named[:-1].argmax())], slices[indices[0]][0], boxes[0]))
        return found

    def strongest(self, folders: Sequence[Path], load: Loader) -> Found | None:
        found = [one for folder in folders for one in self.analyze(*load(folder))]
        return max(found, key=lambda one: one.score, default=None)

    def _maps(self, inputs: Tensor) -> Tensor:
        batches = inputs.split(self.batch_size)
        return torch.cat([self.detector(batch.to(self.device))[0][:, :1].cpu() for batch in batches])
