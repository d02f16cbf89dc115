"""PCNN, the parallelistic convolutional network: ten modules in three blocks."""

from torch import Tensor, nn

from .blocks import Conv, Parallel, max_pool

BLOCK_CHANNELS = (128, 256, 384)


def module_a(inputs: int, shortcut: bool = False) -> Parallel:
    """A module of the first block: four paths of 32 channels."""
    return Parallel(
        Conv(inputs, 32, 1),
        nn.Sequential(Conv(inputs, 32, 1), Conv(32, 32, 3)),
        nn.Sequential(Conv(inputs, 32, 1), Conv(32, 32, (1, 3)), Conv(32, 32, (3, 1))),
        nn.Sequential(max_pool(1), Conv(inputs, 32, 1)),
        shortcut=shortcut,
    )


def module_bc(inputs: int, outputs: int, kernel: int, shortcut: bool = False) -> Parallel:
    """A module of the second or third block: three paths, one with a factored kernel."""
    width = outputs // 4
    return Parallel(
        Conv(inputs, width, 1),
        nn.Sequential(Conv(inputs, width, 1), Conv(width, width, (1, kernel)), Conv(width, 2 * width, (kernel, 1))),
        nn.Sequential(max_pool(1), Conv(inputs, width, 1)),
        shortcut=shortcut,
    )


class PCNNTrunk(nn.Module):
    """The convolutional part. For a 224x224 image its blocks give 29x29, 15x15 and 8x8 features.

    ``shortcuts`` adds each module's input to its output where the widths agree. The paper has none.
    """

    def __init__(self, in_channels: int = 3, shortcuts: bool = False) -> None:
        super().__init__()
        a, b, c = BLOCK_CHANNELS
        self.stem = Conv(in_channels, 48, 7, stride=4)
        self.block_a = nn.Sequential(
            max_pool(2, ceil_mode=True),
            module_a(48),
            *(module_a(a, shortcuts) for _ in range(2)),
        )
        self.block_b = nn.Sequential(
            max_pool(2, ceil_mode=True),
            module_bc(a, b, 5),
            *(module_bc(b, b, 5, shortcuts) for _ in range(4)),
        )
        self.block_c = nn.Sequential(
            max_pool(2, ceil_mode=True),
            module_bc(b, c, 7),
            module_bc(c, c, 7, shortcuts),
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        a = self.block_a(self.stem(image))
        b = self.block_b(a)
        return a, b, self.block_c(b)


class PCNN(nn.Module):
    """The paper's classifier: a 224x224x3 image to one logit, whose sigmoid is the probability of a tumor.

    For more than two classes it gives a logit each.
    """

    def __init__(self, classes: int = 2, dropout: float = 0.5, shortcuts: bool = False) -> None:
        super().__init__()
        self.trunk = PCNNTrunk(shortcuts=shortcuts)
        self.head = nn.Sequential(
            nn.AvgPool2d(8),
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(BLOCK_CHANNELS[-1], 1 if classes == 2 else classes),
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.trunk(image)[2])
