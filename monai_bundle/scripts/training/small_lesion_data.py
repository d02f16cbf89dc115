"""Batches and the loss for the network that finds small enhancing lesions."""

from collections.abc import Mapping, Sequence
from math import log
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from ..datasets.entry import Entry
from ..errors import InputError
from ..labels import NO_TUMOR
from . import augment, pasting
from .donors import Donors
from .drawing import random_crop
from .slice_cache import Pool, Slice

CROP_PIXELS = 80
CROP_CENTERS = torch.cartesian_prod(*[torch.tensor([68.0, 112.0, 156.0])] * 2)
"""Hard crops are mined for each of these parts of a slice."""
CELL_PIXELS = 8
LESION_REACH_PIXELS = 18
PREPARED_LESIONS = 16000
DIAMETER_PIXELS = (6.0, 22.0)
CONTRAST = (1.25, 2.3)
"""Of the lesion's brighter parts to the tissue around it. Most are drawn faint, as a thick slice dilutes them."""
MOST_LESIONS = 3
FALSE_ALARM_WEIGHT = 2.0
IGNORED_LOGIT = -20.0


def host_entries(entries: Sequence[Entry]) -> list[Entry]:
    """Post-contrast T1, and the T1 of people without a tumor, whose arteries and fat are bright too."""
    return [e for e in entries if e.sequence == "T1c" or (e.sequence == "T1" and e.label == NO_TUMOR and e.has_skull)]


class SmallLesionBatches(Dataset[dict[str, Any]]):
    """Crops of heads with a few shrunken tumors pasted in. The heads' own lesions count neither way."""

    def __init__(self, data: Sequence[Slice], proportions: Mapping[str, float], batch_size: int, batches: int) -> None:
        self.slice_cache, self.batch_size, self.batches = data, batch_size, batches
        self.difficulty = torch.ones(len(data) * len(CROP_CENTERS)).share_memory_()
        donors = Donors(data)
        if not donors.round_tumors:
            raise InputError("This stage needs tumors with a mask on post-contrast T1, and the train split has none.")
        self.lesions = [_prepared_lesion(donors) for _ in range(min(PREPARED_LESIONS, batch_size * batches))]
        kinds = [_kind(item) for item in data]
        counts = {kind: kinds.count(kind) for kind in set(kinds)}
        slice_weights = torch.tensor([proportions.get(kind, 0) / counts[kind] for kind in kinds])
        self.weights = (slice_weights[:, None] * torch.stack([_part_weights(item) for item in data])).flatten()

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> dict[str, Any]:
        indices = torch.multinomial(self.weights * self.difficulty, self.batch_size, replacement=True)
        chosen = (divmod(index, len(CROP_CENTERS)) for index in indices.tolist())
        crops = torch.stack([self._crop(self.slice_cache[index], CROP_CENTERS[part]) for index, part in chosen])
        images, pasted, own = crops.unbind(1)
        padding = (CELL_PIXELS // 2, -CELL_PIXELS // 2) * 2
        return {
            "image": augment.degrade(images, coarsest=1.6)[:, None],
            "label": {
                "covered": functional.avg_pool2d(functional.pad(pasted, padding), CELL_PIXELS),
                "ignored": functional.max_pool2d(functional.max_pool2d(own, CELL_PIXELS), 5, 1, 2) > 0.3,
                "slice_index": indices,
            },
        }

    def state_dict(self) -> dict[str, Tensor]:
        return {"difficulty": self.difficulty}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.difficulty.copy_(state["difficulty"])

    def _crop(self, item: Slice, near_to: Tensor) -> Tensor:
        """The image, the mask of pasted lesions and that of the head's own."""
        layers = torch.zeros(3, *item.image.shape)
        layers[0] = item.image / 255
        for mask in (item.mask, item.other_mask):
            if mask is not None:
                layers[2] += mask / 255
        center = near_to + augment.uniform(-16, 16, 2)
        if item.sites is not None:
            near = item.sites[((item.sites - center).abs() < 0.42 * CROP_PIXELS).all(1)]
            count = int(torch.randint(MOST_LESIONS + 1, ()))
            for row, column in near[torch.randperm(len(near))[:count]].tolist():
                self._paste(layers, row, column)
        return random_crop(layers, center, CROP_PIXELS)

    def _paste(self, layers: Tensor, row: int, column: int) -> None:
        reach = LESION_REACH_PIXELS
        if min(row, column) < reach or max(row, column) >= layers.shape[-1] - reach:
            return
        box = layers[:, row - reach : row + reach + 1, column - reach : column + reach + 1]
        if box[1:, reach // 3 : -reach // 3, reach // 3 : -reach // 3].any():
            return
        signal, filled, mask = self.lesions[int(torch.randint(len(self.lesions), ()))]
        tissue = box[0, reach // 2 : -reach // 2, reach // 2 : -reach // 2].median()
        box[0] = (box[0] * (1 - filled) + tissue * signal).clamp(max=1)
        box[1] += mask


def _kind(item: Slice) -> str:
    if item.pool == Pool.PICTURE_UNMASKED:
        return "unmasked"
    if item.entry.sequence != "T1c":
        return "without_contrast"
    if item.entry.is_picture:
        return "pictures"
    return "series" if item.entry.has_skull else "stripped_series"


def _part_weights(item: Slice) -> Tensor:
    """Parts of a slice that hold brain are drawn more often than the face, the scalp and the air."""
    if item.sites is None:
        return torch.full((len(CROP_CENTERS),), 0.3)
    sites_near = ((item.sites[:, None] - CROP_CENTERS).abs() < 30).all(2).sum(0)
    return (0.3 + sites_near / 60).clamp(max=1)


def _prepared_lesion(donors: Donors) -> Tensor:
    """Its signal relative to tissue, the fraction of each pixel that it fills, and its mask."""
    diameter_pixels, contrast = _mostly_small(*DIAMETER_PIXELS), _mostly_small(*CONTRAST)
    line = torch.arange(-LESION_REACH_PIXELS, LESION_REACH_PIXELS + 1.0)
    down, across = torch.meshgrid(line + augment.uniform(-2, 2), line + augment.uniform(-2, 2), indexing="ij")
    signal, filled, mask = pasting.resized(
        donors.patch("T1c", diameter_pixels, contrast), diameter_pixels, down, across
    )
    in_slice = augment.uniform(0.75, 1.15).clamp(max=1)
    return torch.stack([signal * contrast * in_slice, filled * in_slice, mask])


def _mostly_small(least: float, most: float) -> float:
    return float((log(least) + log(most / least) * augment.uniform(0, 1) ** 1.3).exp())


class SmallLesionLoss:
    """Each lesion must have a high cell, and the highest cells away from any lesion must be low."""

    def __call__(self, prediction: Tensor, label: Mapping[str, Tensor]) -> Tensor:
        logits, covered = prediction[:, 0], label["covered"]
        most = functional.max_pool2d(covered, 3, 1, 1)
        centers = (covered == most) & (covered > 0.05)
        best = functional.max_pool2d(logits.masked_fill(covered <= 0.4 * most, IGNORED_LOGIT), 3, 1, 1)
        missed = functional.softplus(-best[centers]).sum()
        well_covered = functional.softplus(-logits[covered > 0.6]).sum()
        false_alarms = functional.softplus(_clear_logits(logits, label)).sum()
        return (missed + 0.15 * well_covered + FALSE_ALARM_WEIGHT * false_alarms) / len(logits)


def crop_errors(prediction: Tensor, label: Mapping[str, Tensor]) -> Tensor:
    """For each crop, its worst false alarm, from 0 to 1."""
    return _clear_logits(prediction[:, 0], label).amax((1, 2)).sigmoid()


def _clear_logits(logits: Tensor, label: Mapping[str, Tensor]) -> Tensor:
    near = functional.max_pool2d(label["covered"], 3, 1, 1) > 0.15
    return logits.masked_fill(near | (label["covered"] > 0) | label["ignored"], IGNORED_LOGIT)
