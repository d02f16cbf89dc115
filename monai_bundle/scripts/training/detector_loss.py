"""What the detector is trained toward, and how it is watched."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class DetectorLoss:
    """The outline, the slice's verdict, the type on the lesion, and the slice's content."""

    def __call__(self, prediction: tuple[Tensor, Tensor], label: Mapping[str, Tensor]) -> Tensor:
        maps, content = prediction
        logits, target = maps[:, 0].flatten(1), label["map"].flatten(1)
        area = target.sum(1)
        present = (area > 0).float()
        cells = functional.binary_cross_entropy_with_logits(logits, target)
        # Dice for each slice, so that a small lesion counts as much as a large one.
        found = logits.sigmoid()
        dice = 1 - (2 * (found * target).sum(1) + 0.5) / (found.sum(1) + area + 0.5)
        # The highest cells of the lesion must be high, and those away from any lesion low.
        near = functional.max_pool2d(label["map"][:, None], 5, 1, 2).flatten(1) > 0
        on_lesion = logits.masked_fill(target <= 0.3 * target.amax(1, keepdim=True), -20).amax(1)
        elsewhere = logits.masked_fill(near, -20).topk(2).values.mean(1)
        peaks = (functional.softplus(-on_lesion) * present + functional.softplus(elsewhere)).mean()
        type_logits = (maps[:, 1:].flatten(2) * target[:, None]).sum(2) / area[:, None].clamp(min=1e-3)
        types = torch.where(area > 0, label["type"], -1)
        naming = functional.cross_entropy(type_logits, types, ignore_index=-1, reduction="sum", label_smoothing=0.05)
        shown = -content.log_softmax(1).masked_fill(~label["content"], -1e4).logsumexp(1).mean()
        outline = (dice * present).sum() / present.sum().clamp(min=1)
        return 8 * cells + outline + 0.5 * peaks + 0.3 * naming / len(maps) + 0.25 * shown


def slice_scores(output: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """From an evaluator's output, each slice's highest logit and whether it shows a tumor."""
    return output["pred"][0][:, 0].amax((1, 2))[:, None], (output["label"]["map"].amax((1, 2)) > 0).float()[:, None]
