"""The two networks as the node runs them: PCNN finds, MPFAN names."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..labels import ABNORMAL_MAP, CONTENT_CLASSES, TUMOR_MAP, Classes
from .blocks import Conv, max_pool
from .mpfan import MPFAN
from .pcnn import BLOCK_CHANNELS, PCNNTrunk

HEAD_CHANNELS = 48


class DetailPath(nn.Sequential):
    """Fine features for lesions of a few pixels, which the trunk's first stride of 4 blurs. It starts out silent."""

    def __init__(self) -> None:
        last = nn.Conv2d(32, HEAD_CHANNELS, 1, bias=False)
        nn.init.zeros_(last.weight)
        super().__init__(
            Conv(2, 16, 3, stride=2),
            Conv(16, 32, 3, stride=2),
            Conv(32, 32, 3),
            max_pool(2, ceil_mode=True),
            last,
        )


class Detector(nn.Module):
    """PCNN's trunk with two light heads, on a 224x224 slice and its CLAHE.

    It returns 29x29 logit maps (tumor, one for each type, any lesion), whose cell i is centered on pixel 8i, and the
    logits of what the slice shows.
    """

    def __init__(self) -> None:
        super().__init__()
        self.trunk = PCNNTrunk(in_channels=2, shortcuts=True)
        self.reduce_a, self.reduce_b, self.reduce_c = (Conv(width, HEAD_CHANNELS, 1) for width in BLOCK_CHANNELS)
        self.detail = DetailPath()
        self.merge = Conv(HEAD_CHANNELS, HEAD_CHANNELS, 3)
        self.maps = nn.Conv2d(HEAD_CHANNELS, ABNORMAL_MAP + 1, 1)
        self.content = nn.Linear(BLOCK_CHANNELS[1] + BLOCK_CHANNELS[2], len(CONTENT_CLASSES))
        assert self.maps.bias is not None
        nn.init.constant_(self.maps.bias, -4.0)  # few cells hold tumor
        self.register_load_state_dict_pre_hook(complete_old_weights)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        a, b, c = self.trunk(image)
        merged = self.reduce_b(b) + functional.interpolate(
            self.reduce_c(c), size=(15, 15), mode="bilinear", align_corners=True
        )
        merged = self.reduce_a(a) + functional.interpolate(merged, size=(29, 29), mode="bilinear", align_corners=True)
        maps = self.maps(self.merge(merged + self.detail(image)))
        return maps, self.content(torch.cat([b.mean((2, 3)), c.mean((2, 3))], dim=1))


def complete_old_weights(_detector: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Weights of ``analyzer_api`` 1 get a silent detail path, and their map of tumors as that of all lesions."""
    if f"{prefix}maps.weight" not in state:
        return
    for key in (f"{prefix}maps.weight", f"{prefix}maps.bias"):
        if len(state[key]) == ABNORMAL_MAP:
            state[key] = torch.cat([state[key], state[key][TUMOR_MAP, None]])
    if f"{prefix}detail.4.weight" not in state:
        state.update(DetailPath().state_dict(prefix=f"{prefix}detail."))


class BrainTumorNet(nn.Module):
    """The bundle's ``network_def``. Its own output is the tumor map; the analyzer calls the children."""

    def __init__(self, classes: Classes | None = None) -> None:
        super().__init__()
        self.classes = classes or Classes()
        self.detector = Detector()
        self.classifier = MPFAN(len(self.classes.outputs), dense=(512, 256), dropout=0.2, norm=True, rank=64)

    def forward(self, image: Tensor) -> Tensor:
        return self.detector(image)[0][:, :1]
