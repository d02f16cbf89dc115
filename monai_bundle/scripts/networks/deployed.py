"""The networks as the node runs them: PCNN finds, MPFAN names."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..labels import ABNORMAL_MAP, CONTENT_CLASSES, TUMOR_MAP, Classes
from .blocks import Conv
from .mpfan import MPFAN
from .pcnn import BLOCK_CHANNELS, PCNNTrunk
from .small_lesions import SmallLesionNet

HEAD_CHANNELS = 48


class Detector(nn.Module):
    """PCNN's trunk with two light heads, on a 224x224 slice and its CLAHE.

    It returns 29x29 logit maps (tumor, one for each type, any lesion), whose cell i is centered on pixel 8i, and the
    logits of what the slice shows.
    """

    def __init__(self) -> None:
        super().__init__()
        self.trunk = PCNNTrunk(in_channels=2, shortcuts=True)
        self.reduce_a, self.reduce_b, self.reduce_c = (Conv(width, HEAD_CHANNELS, 1) for width in BLOCK_CHANNELS)
        self.merge = Conv(HEAD_CHANNELS, HEAD_CHANNELS, 3)
        self.maps = nn.Conv2d(HEAD_CHANNELS, ABNORMAL_MAP + 1, 1)
        self.content = nn.Linear(BLOCK_CHANNELS[1] + BLOCK_CHANNELS[2], len(CONTENT_CLASSES))
        assert self.maps.bias is not None
        nn.init.constant_(self.maps.bias, -4.0)  # few cells hold tumor
        self.maps.register_load_state_dict_pre_hook(_add_abnormal_map)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        a, b, c = self.trunk(image)
        merged = self.reduce_b(b) + functional.interpolate(
            self.reduce_c(c), size=(15, 15), mode="bilinear", align_corners=True
        )
        merged = self.reduce_a(a) + functional.interpolate(merged, size=(29, 29), mode="bilinear", align_corners=True)
        return self.maps(self.merge(merged)), self.content(torch.cat([b.mean((2, 3)), c.mean((2, 3))], dim=1))


def _add_abnormal_map(_layer: nn.Module, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Weights of ``analyzer_api`` 1 have no map of all lesions. That of tumors takes its place."""
    for key in (f"{prefix}weight", f"{prefix}bias"):
        if key in state and len(state[key]) == ABNORMAL_MAP:
            state[key] = torch.cat([state[key], state[key][TUMOR_MAP, None]])


def add_missing_networks(network: nn.Module, state: dict[str, Tensor], prefix: str = "", *_: object) -> None:
    """Weights of ``analyzer_api`` 1 have no network for small lesions. They get one that finds nothing."""
    if f"{prefix}small_lesions.map.bias" not in state:
        state.update(SmallLesionNet().state_dict(prefix=f"{prefix}small_lesions."))


class BrainTumorNet(nn.Module):
    """The bundle's ``network_def``. Its own output is the tumor map; the analyzer calls the children."""

    def __init__(self, classes: Classes | None = None) -> None:
        super().__init__()
        self.classes = classes or Classes()
        self.detector = Detector()
        self.classifier = MPFAN(len(self.classes.outputs), dense=(512, 256), dropout=0.2, norm=True, rank=64)
        self.small_lesions = SmallLesionNet()
        self.register_load_state_dict_pre_hook(add_missing_networks)

    def forward(self, image: Tensor) -> Tensor:
        return self.detector(image)[0][:, :1]
