"""What the detector is trained toward, and how it is watched."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..labels import ABNORMAL_MAP, TUMOR_MAP, TYPE_MAPS

CELL_WEIGHT = 8.0
DICE_WEIGHT = 1.0
PEAK_WEIGHT = 0.7
SMALL_LESION_WEIGHT = 0.5
SMALL_LESION_CELLS = 9.0
ABNORMAL_MAP_WEIGHT = 0.4
TYPE_WEIGHT = 0.3
CONTENT_WEIGHT = 0.25
IGNORED_LOGIT = -20.0


class DetectorLoss:
    """The maps of tumors and of all lesions, the type on the tumor, and the slice's content."""

    def __call__(self, prediction: tuple[Tensor, Tensor], label: Mapping[str, Tensor]) -> Tensor:
        maps, content = prediction
        allowed_content = content.log_softmax(1).masked_fill(~label["content"], -1e4)
        return (
            _map_loss(maps[:, TUMOR_MAP], label["map"])
            + SMALL_LESION_WEIGHT * _small_lesion_loss(maps[:, TUMOR_MAP], label["map"])
            + ABNORMAL_MAP_WEIGHT * _map_loss(maps[:, ABNORMAL_MAP], label["abnormal_map"])
            + TYPE_WEIGHT * _type_loss(maps[:, TYPE_MAPS], label["map"], label["type"])
            - CONTENT_WEIGHT * allowed_content.logsumexp(1).mean()
        )


def _map_loss(logit_map: Tensor, target_map: Tensor) -> Tensor:
    logits, target = logit_map.flatten(1), target_map.flatten(1)
    area = target.sum(1)
    present = (area > 0).float()
    cells = functional.binary_cross_entropy_with_logits(logits, target)
    # Dice for each slice, so that a small lesion counts as much as a large one.
    found = logits.sigmoid()
    dice = 1 - (2 * (found * target).sum(1) + 0.5) / (found.sum(1) + area + 0.5)
    mean_dice = (dice * present).sum() / present.sum().clamp(min=1)
    # The highest cells of the lesion must be high, and those away from any lesion low.
    on_lesion, elsewhere = _peaks(logit_map, target_map)
    peaks = (functional.softplus(-on_lesion) * present + functional.softplus(elsewhere)).mean()
    return CELL_WEIGHT * cells + DICE_WEIGHT * mean_dice + PEAK_WEIGHT * peaks


def _peaks(logit_map: Tensor, target_map: Tensor) -> tuple[Tensor, Tensor]:
    """For each slice, the highest logit on a lesion, and the mean of the two highest away from any."""
    logits, target = logit_map.flatten(1), target_map.flatten(1)
    near = functional.max_pool2d(target_map[:, None], 5, 1, 2).flatten(1) > 0
    on_lesion = logits.masked_fill(target <= 0.3 * target.amax(1, keepdim=True), IGNORED_LOGIT).amax(1)
    return on_lesion, logits.masked_fill(near, IGNORED_LOGIT).topk(2).values.mean(1)


def _small_lesion_loss(logit_map: Tensor, target_map: Tensor) -> Tensor:
    """Each small lesion must have a high cell of its own, whatever else the slice shows."""
    is_center = (target_map > 0.5) & (target_map == functional.max_pool2d(target_map, 3, 1, 1))
    is_small = functional.avg_pool2d(target_map, 5, 1, 2, divisor_override=1) < SMALL_LESION_CELLS
    centers = is_center & is_small
    best = functional.max_pool2d(logit_map.masked_fill(target_map <= 0.3, IGNORED_LOGIT), 3, 1, 1)
    missed = (functional.softplus(-best) * centers).sum((1, 2))
    return (missed / centers.sum((1, 2)).clamp(min=1).sqrt()).mean()


def _type_loss(type_maps: Tensor, target_map: Tensor, types: Tensor) -> Tensor:
    target = target_map.flatten(1)
    area = target.sum(1)
    logits = (type_maps.flatten(2) * target[:, None]).sum(2) / area[:, None].clamp(min=1e-3)
    types = torch.where(area > 0, types, -1)
    return functional.cross_entropy(logits, types, ignore_index=-1, reduction="sum", label_smoothing=0.05) / len(types)


def slice_errors(prediction: tuple[Tensor, Tensor], label: Mapping[str, Tensor]) -> Tensor:
    """For each slice, from 0 to 1, the worse of a missed tumor and a false alarm."""
    target_map = label["map"]
    on_lesion, elsewhere = _peaks(prediction[0][:, TUMOR_MAP], target_map)
    return torch.maximum((-on_lesion).sigmoid() * (target_map.amax((1, 2)) > 0), elsewhere.sigmoid())


def slice_scores(output: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """From an evaluator's output, each slice's highest logit and whether it shows a tumor."""
    return output["pred"][0][:, 0].amax((1, 2))[:, None], (output["label"]["map"].amax((1, 2)) > 0).float()[:, None]
