"""The blocks that the networks are built from."""

import torch
from torch import Tensor, nn

Kernel = int | tuple[int, int]


class Conv(nn.Sequential):
    """A convolution with "same" padding, optional batch norm, and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: Kernel, stride: int = 1, norm: bool = True) -> None:
        rows, columns = (kernel, kernel) if isinstance(kernel, int) else kernel
        conv = nn.Conv2d(inputs, outputs, (rows, columns), stride, (rows // 2, columns // 2), bias=not norm)
        nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
        super().__init__(conv, nn.BatchNorm2d(outputs) if norm else nn.Identity(), nn.ReLU(inplace=True))


class Subsample(nn.Module):
    """Keep every second row and column.

    Before a 1x1 convolution this equals a stride of 2, whose channels-last backward pass corrupts memory on the CPU
    in torch 2.13.
    """

    def forward(self, image: Tensor) -> Tensor:
        return image[:, :, ::2, ::2].clone()  # dense, in the layout that the input has


class Parallel(nn.Module):
    """Paths that read the same input, concatenated by channel. With ``shortcut``, the input is added to them."""

    def __init__(self, *paths: nn.Module, shortcut: bool = False) -> None:
        super().__init__()
        self.paths = nn.ModuleList(paths)
        self.shortcut = shortcut

    def forward(self, features: Tensor) -> Tensor:
        merged = torch.cat([path(features) for path in self.paths], dim=1)
        return merged + features if self.shortcut else merged


def max_pool(stride: int, ceil_mode: bool = False) -> nn.MaxPool2d:
    return nn.MaxPool2d(3, stride, padding=1, ceil_mode=ceil_mode)
