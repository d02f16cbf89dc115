"""From a volume in memory to its verdict on a GPU, preprocessing included."""

from functools import partial

import torch

from monai_bundle.interface import SHIPPED
from monai_bundle.scripts.analysis.analyzer import Analyzer
from monai_bundle.scripts.analysis.calibration import read_calibration
from monai_bundle.scripts.analysis.networks import Networks
from monai_bundle.scripts.networks.deployed import BrainTumorNet
from monai_bundle.scripts.pipeline.verdict import conclude
from monai_bundle.scripts.volumes.volume import Volume
from tests.studies import tumor_volume

from .inputs import fine_volume
from .stock import StockPipeline
from .timing import compare, warm_seconds

ROUNDS = 15


def verdict(analyzer: Analyzer, volume: Volume) -> str:
    return conclude([analyzer(volume)]).verdict


def measure(device: str, rounds: int = ROUNDS, compiled: bool = True) -> None:
    """Every contender hands its result back to the CPU, so its time holds all of the device's work."""
    calibration, weights = read_calibration(SHIPPED / "models/calibration.json"), SHIPPED / "models/model.pt"
    analyzers = {
        name: Analyzer(Networks(BrainTumorNet(), weights, torch.device(device), runtime), calibration)
        for name, runtime in (("pacs-node", "auto"), ("pacs-node without CUDA graphs", "torch"))
    }
    peers = {"plain fp32 PyTorch, CPU preprocessing": StockPipeline(device)}
    peers |= {"torch.compile on the same": StockPipeline(device, compiled=True)} if compiled else {}
    for volume in (tumor_volume(), fine_volume()):
        pixels, spacing_mm = torch.from_numpy(volume.pixels), volume.axes[2].spacing_mm
        contenders = {name: partial(verdict, analyzer, volume) for name, analyzer in analyzers.items()}
        contenders |= {name: partial(peer.analyze, pixels, spacing_mm) for name, peer in peers.items()}
        compare(f"{len(pixels)} slices", warm_seconds(contenders, rounds))


def main() -> None:
    if torch.cuda.is_available():
        measure("cuda")
    else:
        print("Not run: there is no GPU.")
