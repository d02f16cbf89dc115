"""Slices a second for each deployed network: the default path against plain fp32 PyTorch, in turns."""

import time
from copy import deepcopy
from statistics import median

import torch

from monai_bundle.scripts.analysis.runtime import Runner, make_runner
from monai_bundle.scripts.hardware import choose_device, has_fast_bf16
from monai_bundle.scripts.networks.deployed import BrainTumorNet
from pacs_node.analyze.bundle import SHIPPED

SLICES, ROUNDS = 96, 7


def slices_per_second(run: Runner, images: torch.Tensor) -> float:
    start = time.perf_counter()
    run(images)
    return len(images) / (time.perf_counter() - start)


def main() -> None:
    device, network = choose_device(), BrainTumorNet()
    network.load_state_dict(torch.load(SHIPPED / "models/model.pt", weights_only=True))
    print(f"{device}, {torch.get_num_threads()} threads, bf16 in hardware: {has_fast_bf16(device)}")
    for name, part, shape in (("PCNN", network.detector, (2, 224, 224)), ("MPFAN", network.classifier, (3, 120, 120))):
        images = torch.rand(SLICES, *shape)
        runners = [make_runner(deepcopy(part), shape, device, runtime) for runtime in ("auto", "plain")]
        rounds = [[slices_per_second(run, images) for run in runners] for _ in range(ROUNDS + 1)]
        default, plain = map(median, zip(*rounds[1:], strict=True))
        print(f"{name}: default {default:.0f}, plain fp32 PyTorch {plain:.0f} slices a second: {default / plain:.1f}x")


if __name__ == "__main__":
    main()
