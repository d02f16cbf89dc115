"""Batches for the classifier: true lesions, and the trained detector's own false alarms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import Dataset
from tqdm import tqdm

from ..analysis.regions import CELL_PIXELS, bounding_box, find_regions, fine_maps, to_cells
from ..analysis.runtime import make_runner
from ..labels import CANDIDATE_CLASSES, NO_TUMOR, TUMOR_TYPES
from ..transforms.framing import VIEW_PIXELS
from ..transforms.inputs import ClassifierInput, DetectorInput
from . import augment
from .bank import Pool, Slice
from .sampling import Urn

MINED_POOLS = (Pool.HEALTHY, Pool.PICTURE_CLEAR, Pool.PICTURE_LESION, Pool.BESIDE_LESION)
MIN_LESION_PIXELS = 40


def candidates(
    bank: Sequence[Slice], detector: nn.Module, device: torch.device, false_alarm_share: float
) -> list[Slice]:
    """The bank's typed lesions, and its worst false alarms, as slices labeled no_tumor whose mask is the alarm."""
    run = make_runner(detector, (2, VIEW_PIXELS, VIEW_PIXELS), device)
    indices = [index for index, item in enumerate(bank) if item.pool in MINED_POOLS]
    alarms: list[tuple[float, int, Tensor]] = []
    for chunk in tqdm(torch.tensor(indices).split(32) if indices else (), "Mining false alarms", disable=None):
        maps, _ = run(DetectorInput()(torch.stack([bank[index].image for index in chunk]) / 255))
        for index, logits in zip(chunk.tolist(), fine_maps(maps)[:, 0], strict=True):
            region = find_regions(logits.masked_fill(_near_lesion(bank, index), -20)[None].numpy())[0]
            alarms.append((region.peak, index, torch.from_numpy(region.cells[0])))
    alarms.sort(key=lambda alarm: -alarm[0])
    lesions = [
        item
        for item in bank
        if item.entry.label in TUMOR_TYPES and item.mask is not None and (item.mask > 127).sum() >= MIN_LESION_PIXELS
    ]
    return lesions + [
        replace(bank[index], entry=replace(bank[index].entry, label=NO_TUMOR), mask=_pixel_mask(cells))
        for _, index, cells in alarms[: round(false_alarm_share * len(alarms))]
    ]


def _near_lesion(bank: Sequence[Slice], index: int) -> Tensor:
    """The cells near a lesion of this slice or its neighbors, where an alarm may well be true."""
    masks = [n.mask for n in bank[max(index - 3, 0) : index + 4] if n.entry is bank[index].entry and n.mask is not None]
    cells = to_cells(torch.stack(masks).amax(0, keepdim=True).float() if masks else torch.zeros(1, *[VIEW_PIXELS] * 2))
    return functional.max_pool2d(cells, 11, 1, 5)[0] > 0


def _pixel_mask(cells: Tensor) -> Tensor:
    pixels = cells.repeat_interleave(CELL_PIXELS, 0).repeat_interleave(CELL_PIXELS, 1)
    return pixels[2:-2, 2:-2].to(torch.uint8) * 255


def _batch(items: Sequence[Slice], augmented: bool) -> dict[str, Tensor]:
    layers = torch.stack([torch.stack([item.image, item.mask]) for item in items if item.mask is not None]) / 255
    images, masks = (augment.move(layers) if augmented else layers).unbind(1)
    boxes = torch.stack([bounding_box(cells >= 0.3 * cells.max()) for cells in to_cells(masks)])
    if augmented:
        images = augment.degrade(images)
        boxes += torch.randn_like(boxes) * (2 + 0.1 * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2))
    labels = torch.tensor([CANDIDATE_CLASSES.index(item.entry.label) for item in items])
    return {"image": ClassifierInput()(images, boxes), "label": labels}


class CandidateBatches(Dataset[dict[str, Tensor]]):
    """Random augmented batches. ``shares`` weighs each class, apart for volumes and for single pictures."""

    def __init__(
        self, bank: Sequence[Slice], shares: Mapping[str, Sequence[float]], batch_size: int, batches: int
    ) -> None:
        self.bank, self.batch_size, self.batches = bank, batch_size, batches
        self.urns, weights = [], []
        for label, pair in shares.items():
            for is_picture, weight in enumerate(pair):
                members = [i for i, s in enumerate(bank) if s.entry.label == label and s.entry.is_picture == is_picture]
                if members:
                    self.urns.append(Urn(bank, members, torch.ones(len(bank))))
                    weights.append(float(weight))
        self.shares = torch.tensor(weights)

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        kinds = torch.multinomial(self.shares, self.batch_size, replacement=True).tolist()
        return _batch([self.bank[self.urns[kind].draw()] for kind in kinds], augmented=True)


class PlainCandidateBatches(Dataset[dict[str, Tensor]]):
    """Candidates as they are, in order, for validation."""

    def __init__(self, bank: Sequence[Slice], batch_size: int) -> None:
        self.batches = [bank[start : start + batch_size] for start in range(0, len(bank), batch_size)]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return _batch(self.batches[index], augmented=False)


def predictions(output: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    return output["pred"], output["label"]
