"""MPFAN, the multiscale parallel feature aggregation network. Line numbers are those of the paper's Algorithm 1."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ..errors import InputError
from .blocks import Conv, Parallel, Subsample, max_pool

A_CHANNELS, B_CHANNELS = 288, 96
ABLATIONS = ("one_branch", "small_kernels", "no_fusion", "no_pooling", "single_scale")
"""The paper's ablations that change the layout. Its other three change the dropout, dense layers or optimizer."""

Layer = Callable[..., nn.Module]


def branch_a(conv: Layer, pool: Layer, wide: int) -> nn.Sequential:
    """Lines 4 to 19: the deep branch, with parallel paths."""
    return nn.Sequential(
        conv(3, 32, 3, stride=2),  # 4
        conv(32, 32, 3),  # 5
        conv(32, 64, 3),  # 6
        Parallel(pool(2), conv(64, 64, 3, stride=2)),  # 7-9
        Parallel(
            nn.Sequential(conv(128, 64, 1), conv(64, 64, (wide, 1)), conv(64, 64, (1, wide)), conv(64, 96, 3)),  # 10-13
            nn.Sequential(conv(128, 64, 3), conv(64, 96, wide)),  # 14-15
        ),
        Parallel(pool(2), conv(192, 96, 3, stride=2)),  # 17-19
    )


def branch_b(conv: Layer, pool: Layer, wide: int) -> nn.Sequential:
    """Lines 20 to 29: the light branch, with factored kernels."""
    return nn.Sequential(
        nn.Sequential(Subsample(), conv(3, 64, 1)),  # 20
        conv(64, 64, (3, 1)),  # 21
        conv(64, 64, (1, 3)),  # 22
        pool(2),  # 23
        conv(64, 64, 1),  # 24
        conv(64, 64, (wide, 1)),  # 25
        conv(64, 96, (1, wide)),  # 26
        nn.Sequential(Subsample(), conv(96, 96, 1)),  # 27
        conv(96, 96, 3),  # 28
        pool(1),  # 29
    )


def single_chain(conv: Layer, pool: Layer) -> nn.Sequential:
    """As deep as branch A and as wide at its end, with 3x3 kernels only and no parallel paths."""
    return nn.Sequential(
        conv(3, 32, 3, stride=2),
        conv(32, 32, 3),
        conv(32, 64, 3),
        pool(2),
        conv(64, 64, 3),
        conv(64, 96, 3),
        conv(96, 96, 3),
        pool(2),
        conv(96, A_CHANNELS, 3),
    )


def dense_layers(channels: int, widths: Sequence[int], classes: int, dropout: float, rank: int | None) -> nn.Sequential:
    """Lines 33 to 35. ``rank`` factors the first layer."""
    inputs = 5 * 5 * channels
    first = (
        nn.Linear(inputs, widths[0])
        if rank is None
        else nn.Sequential(nn.Linear(inputs, rank, bias=False), nn.LayerNorm(rank), nn.Linear(rank, widths[0]))
    )
    return nn.Sequential(
        nn.Sequential(first, nn.ReLU(), nn.Dropout(dropout)),  # 33
        nn.Sequential(nn.Linear(widths[0], widths[1]), nn.ReLU(), nn.Dropout(dropout)),  # 34
        nn.Linear(widths[1], classes),  # 35, less the softmax
    )


class SeparateHeads(nn.Module):
    """Dense layers for each branch's own features, with the logits averaged."""

    def __init__(self, head: Layer) -> None:
        super().__init__()
        self.b, self.a = head(B_CHANNELS), head(A_CHANNELS)
        self.sizes = [5 * 5 * B_CHANNELS, 5 * 5 * A_CHANNELS]

    def forward(self, features: Tensor) -> Tensor:
        b, a = torch.split(features, self.sizes, dim=1)
        return (self.b(b) + self.a(a)) / 2


class MPFAN(nn.Module):
    """A 120x120x3 image to class logits. The defaults are the paper's network.

    ``norm`` adds batch norm to every convolution, and ``rank`` factors the first dense layer.
    """

    def __init__(
        self,
        classes: int = 4,
        dense: Sequence[int] = (2048, 512),
        dropout: float = 0.4,
        norm: bool = False,
        rank: int | None = None,
        ablation: str | None = None,
    ) -> None:
        super().__init__()
        if ablation not in (None, *ABLATIONS):
            raise InputError(f"The ablation '{ablation}' is unknown. Use one of {', '.join(ABLATIONS)}.")
        conv = partial(Conv, norm=norm)
        pool = _no_pool if ablation == "no_pooling" else max_pool
        wide = 3 if ablation == "small_kernels" else 5
        branches, channels = (
            [single_chain(conv, pool) if ablation == "single_scale" else branch_a(conv, pool, wide)],
            A_CHANNELS,
        )
        if ablation not in ("one_branch", "single_scale"):
            branches, channels = [branch_b(conv, pool, wide), *branches], B_CHANNELS + A_CHANNELS
        self.features = nn.Sequential(Parallel(*branches), nn.MaxPool2d(3, 3), nn.Flatten())  # 30-32
        head = partial(dense_layers, widths=dense, classes=classes, dropout=dropout, rank=rank)
        self.head = SeparateHeads(head) if ablation == "no_fusion" else head(channels)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.features(image))


def _no_pool(stride: int) -> nn.Module:
    return Subsample() if stride == 2 else nn.Identity()
