"""MPFAN, the multiscale parallel feature aggregation network. Line numbers are those of the paper's Algorithm 1."""

from functools import partial

from torch import Tensor, nn

from .blocks import Conv, Parallel, Subsample, max_pool

FLAT_FEATURES = 5 * 5 * 384


class MPFAN(nn.Module):
    """A 120x120x3 image to class logits. The defaults are the paper's network.

    ``norm`` adds batch norm to every convolution, and ``rank`` factors the first dense layer.
    """

    def __init__(
        self,
        classes: int = 4,
        dense: tuple[int, int] = (2048, 512),
        dropout: float = 0.4,
        norm: bool = False,
        rank: int | None = None,
    ) -> None:
        super().__init__()
        conv = partial(Conv, norm=norm)
        branch_a = nn.Sequential(
            conv(3, 32, 3, stride=2),  # 4
            conv(32, 32, 3),  # 5
            conv(32, 64, 3),  # 6
            Parallel(max_pool(2), conv(64, 64, 3, stride=2)),  # 7-9
            Parallel(
                nn.Sequential(conv(128, 64, 1), conv(64, 64, (5, 1)), conv(64, 64, (1, 5)), conv(64, 96, 3)),  # 10-13
                nn.Sequential(conv(128, 64, 3), conv(64, 96, 5)),  # 14-15
            ),
            Parallel(max_pool(2), conv(192, 96, 3, stride=2)),  # 17-19
        )
        branch_b = nn.Sequential(
            nn.Sequential(Subsample(), conv(3, 64, 1)),  # 20
            conv(64, 64, (3, 1)),  # 21
            conv(64, 64, (1, 3)),  # 22
            max_pool(2),  # 23
            conv(64, 64, 1),  # 24
            conv(64, 64, (5, 1)),  # 25
            conv(64, 96, (1, 5)),  # 26
            nn.Sequential(Subsample(), conv(96, 96, 1)),  # 27
            conv(96, 96, 3),  # 28
            max_pool(1),  # 29
        )
        self.features = nn.Sequential(Parallel(branch_b, branch_a), nn.MaxPool2d(3, 3), nn.Flatten())  # 30-32
        first_dense = (
            nn.Linear(FLAT_FEATURES, dense[0])
            if rank is None
            else nn.Sequential(
                nn.Linear(FLAT_FEATURES, rank, bias=False), nn.LayerNorm(rank), nn.Linear(rank, dense[0])
            )
        )
        self.head = nn.Sequential(
            nn.Sequential(first_dense, nn.ReLU(), nn.Dropout(dropout)),  # 33
            nn.Sequential(nn.Linear(dense[0], dense[1]), nn.ReLU(), nn.Dropout(dropout)),  # 34
            nn.Linear(dense[1], classes),  # 35, less the softmax
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.features(image))
