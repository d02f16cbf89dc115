"""What the papers' networks are trained toward."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError
from ..networks.mpfan import A_CHANNELS, B_CHANNELS, MPFAN

GUIDANCE_WEIGHT = 0.5


def class_logits(output: Tensor) -> Tensor:
    """One logit, as PCNN gives for two classes, is the second class's against a zero for the first."""
    return functional.pad(output, (1, 0)) if output.shape[1] == 1 else output


class MaskGuided(nn.Module):
    """While it trains, MPFAN's merged features must also show where the tumor is, and of which class."""

    def __init__(self, network: MPFAN, classes: int) -> None:
        super().__init__()
        if not isinstance(network, MPFAN):
            raise InputError("Only MPFAN can be guided by masks. Set --guided False.")
        self.network, self.maps = network, nn.Conv2d(A_CHANNELS + B_CHANNELS, classes, 1)

    def forward(self, image: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        merged = self.network.features[0](image)
        logits = self.network.head(self.network.features[1:](merged))
        return (logits, self.maps(merged)) if self.training else logits


class PictureLoss:
    def __init__(self, label_smoothing: float) -> None:
        self.class_loss = nn.CrossEntropyLoss(label_smoothing=label_smoothing)

    def __call__(self, prediction: Tensor | tuple[Tensor, Tensor], label: Mapping[str, Tensor]) -> Tensor:
        if isinstance(prediction, Tensor):
            return self.class_loss(class_logits(prediction), label["class"])
        logits, maps = prediction
        covered = functional.adaptive_avg_pool2d(label["mask"], maps.shape[-1]).flatten(1)
        # One softmax over all cells and classes must fall on the lesion and its class.
        where = maps.flatten(1).log_softmax(1).unflatten(1, (-1, covered.shape[1]))
        own = where[torch.arange(len(covered)), label["class"]]
        target = covered / covered.sum(1, keepdim=True).clamp(min=1e-6)
        return self.class_loss(logits, label["class"]) - GUIDANCE_WEIGHT * (own * target).sum(1).mean()


def with_guidance(network: MPFAN, classes: int, guided: bool) -> nn.Module:
    """The network as it is trained: with a head that learns the masks, or as published."""
    return MaskGuided(network, classes) if guided else network
