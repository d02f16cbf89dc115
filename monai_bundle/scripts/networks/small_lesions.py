"""A shallow network for enhancing lesions of a few pixels, which PCNN's first stride of 4 blurs."""

from torch import Tensor, nn
from torch.nn import functional

from .blocks import Conv

UNTRAINED_LOGIT = -6.0


class SmallLesionNet(nn.Module):
    """From a slice between 0 and 1, a logit map whose cell i is centered on pixel 8i. Untrained, it finds nothing.

    It sees about 100 pixels around a cell, so it can be trained on small crops, many times as fast as on slices.
    """

    def __init__(self) -> None:
        super().__init__()
        self.detail = nn.Sequential(
            Conv(1, 16, 5, stride=2),
            Conv(16, 32, 3, stride=2),
            Conv(32, 32, 3),
            Conv(32, 48, 3, stride=2),
            Conv(48, 48, 3),
        )
        self.surroundings = nn.Sequential(Conv(48, 64, 3, stride=2), Conv(64, 64, 3), Conv(64, 48, 3))
        self.merge = Conv(48, 48, 1)
        self.map = nn.Conv2d(48, 1, 1)
        assert self.map.bias is not None
        nn.init.zeros_(self.map.weight)
        nn.init.constant_(self.map.bias, UNTRAINED_LOGIT)

    def forward(self, image: Tensor) -> Tensor:
        detail = self.detail((image + 0.1).log() + 0.9)  # so that enhancement looks alike in dark and bright tissue
        surroundings = functional.interpolate(self.surroundings(detail), scale_factor=2.0)
        return self.map(self.merge(detail + surroundings))
