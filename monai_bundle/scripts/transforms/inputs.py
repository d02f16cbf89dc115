"""The input of each deployed network, from framed slices. Training and analysis share these."""

import torch
from monai.transforms import Transform
from torch import Tensor
from torch.nn import functional

from .filters import Clahe, WienerSmooth
from .framing import VIEW_PIXELS

CROP_PIXELS = 120


class DetectorInput(Transform):
    """Slices (n, 224, 224) to two channels: the slice itself, which keeps enhancement bright, and its CLAHE."""

    def __init__(self) -> None:
        self.clahe = Clahe()

    def __call__(self, data: Tensor) -> Tensor:
        return (torch.stack([data, self.clahe(data)], dim=-1) * 4 - 1).permute(0, 3, 1, 2)


class ClassifierInput:
    """Slices and a box on each (left, top, right, bottom, in view pixels) to three 120x120 channels.

    They are a close crop of the candidate, a wide one that shows its surroundings, and the wide crop's distance from
    the center of the head, which tells the skull base from the convexity.
    """

    def __init__(self) -> None:
        self.denoise = WienerSmooth()

    def __call__(self, slices: Tensor, boxes: Tensor) -> Tensor:
        corners = boxes * (2 / VIEW_PIXELS) - 1
        center = ((corners[:, :2] + corners[:, 2:]) / 2)[:, None, None]
        radius = ((corners[:, 2:] - corners[:, :2]).amax(1) / 2)[:, None, None, None]
        line = torch.linspace(-1, 1, CROP_PIXELS, device=slices.device)
        square = torch.stack(torch.meshgrid(line, line, indexing="xy"), dim=-1)
        close, wide = center + square * (1.2 * radius + 0.1), center + square * (0.6 * radius + 0.55)
        crops = [functional.grid_sample(slices[:, None], grid, align_corners=False)[:, 0] for grid in (close, wide)]
        channels = [self.denoise(crop) * 4 - 1 for crop in crops] + [wide.square().sum(-1).sqrt() * 2 - 1]
        return torch.stack(channels, dim=-1).permute(0, 3, 1, 2)
