"""Batches for the classifier: true lesions, and the trained detector's own false alarms."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from math import ceil

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset
from tqdm import tqdm

from ..analysis.regions import CELL_PIXELS, Region, bounding_box, find_regions, fine_maps, to_cells
from ..analysis.runtime import make_runner
from ..errors import InputError
from ..labels import NO_TUMOR, Classes
from ..networks.deployed import BrainTumorNet
from ..transforms.framing import VIEW_PIXELS
from ..transforms.inputs import ClassifierInput, DetectorInput
from . import augment
from .sampling import Sampler
from .slice_cache import Pool, Slice

MINED_POOLS = (Pool.HEALTHY, Pool.PICTURE_CLEAR, Pool.PICTURE_LESION, Pool.BESIDE_LESION)
MIN_LESION_PIXELS = 40


class CandidateFinder:
    def __init__(self, network: BrainTumorNet, device: torch.device, false_alarm_fraction: float) -> None:
        self.run = make_runner(deepcopy(network.detector).cpu(), (2, VIEW_PIXELS, VIEW_PIXELS), device)
        self.types, self.false_alarm_fraction = network.classes.tumor_types, false_alarm_fraction

    def find(self, slice_cache: Sequence[Slice]) -> list[Slice]:
        """The slice cache's lesions of the classifier's types, and its worst false alarms, labeled no_tumor.

        The mask of an alarm is the detector's own, and so is that of a tumor picture that came without one.
        """
        alarms = sorted(self._detect(slice_cache, MINED_POOLS), key=lambda alarm: -alarm[1].peak)
        spotted = [
            _outlined(item, region)
            for item, region in self._detect(slice_cache, [Pool.PICTURE_UNMASKED])
            if region.peak > 0
        ]
        lesions = [
            item
            for item in (*slice_cache, *spotted)
            if item.entry.label in self.types and item.mask is not None and (item.mask > 127).sum() >= MIN_LESION_PIXELS
        ]
        worst = (_outlined(*alarm) for alarm in alarms[: ceil(self.false_alarm_fraction * len(alarms))])
        return lesions + [replace(item, entry=replace(item.entry, label=NO_TUMOR)) for item in worst]

    def _detect(self, slice_cache: Sequence[Slice], pools: Collection[Pool]) -> Iterator[tuple[Slice, Region]]:
        """Each slice with its strongest region away from known lesions."""
        indices = [index for index, item in enumerate(slice_cache) if item.pool in pools]
        for chunk in tqdm(torch.tensor(indices).split(32) if indices else (), "Detecting", disable=None):
            maps, _ = self.run(DetectorInput()(torch.stack([slice_cache[index].image for index in chunk]) / 255))
            for index, logits in zip(chunk.tolist(), fine_maps(maps)[:, 0], strict=True):
                region = find_regions(logits.masked_fill(_near_lesion(slice_cache, index), -20)[None].numpy())[0]
                yield slice_cache[index], region


def _near_lesion(slice_cache: Sequence[Slice], index: int) -> Tensor:
    """The cells near a lesion of this slice or its neighbors, where an alarm may well be true."""
    masks = [
        n.mask
        for n in slice_cache[max(index - 3, 0) : index + 4]
        if n.entry is slice_cache[index].entry and n.mask is not None
    ]
    cells = to_cells(torch.stack(masks).amax(0, keepdim=True).float() if masks else torch.zeros(1, *[VIEW_PIXELS] * 2))
    return functional.max_pool2d(cells, 11, 1, 5)[0] > 0


def _outlined(item: Slice, region: Region) -> Slice:
    pixels = torch.from_numpy(region.cells[0]).repeat_interleave(CELL_PIXELS, 0).repeat_interleave(CELL_PIXELS, 1)
    return replace(item, mask=pixels[2:-2, 2:-2].to(torch.uint8) * 255)


def _batch(items: Sequence[Slice], classes: Classes, augmented: bool) -> dict[str, Tensor]:
    layers = torch.stack([torch.stack([item.image, item.mask]) for item in items if item.mask is not None]) / 255
    images, masks = (augment.affine(layers) if augmented else layers).unbind(1)
    boxes = torch.stack([bounding_box(cells >= 0.3 * cells.max()) for cells in to_cells(masks)])
    if augmented:
        images = augment.degrade(images)
        boxes += torch.randn_like(boxes) * (2 + 0.1 * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2))
    labels = torch.tensor([classes.outputs.index(item.entry.label) for item in items])
    return {"image": ClassifierInput()(images, boxes), "label": labels}


class CandidateBatches(Dataset[dict[str, Tensor]]):
    """Random augmented batches. ``proportions`` weighs each class, apart for volumes and for single pictures."""

    def __init__(
        self,
        data: Sequence[Slice],
        classes: Classes,
        proportions: Mapping[str, Sequence[float]],
        batch_size: int,
        batches: int,
    ) -> None:
        if missing := set(classes.outputs) - {item.entry.label for item in data}:
            raise InputError(f"The train split gives the classifier no example of {', '.join(sorted(missing))}.")
        self.slice_cache, self.classes, self.batch_size, self.batches = data, classes, batch_size, batches
        self.samplers, weights = [], []
        for label in classes.outputs:
            for is_picture, weight in enumerate(proportions.get(label) or proportions["other"]):
                members = [i for i, s in enumerate(data) if s.entry.label == label and s.entry.is_picture == is_picture]
                if members:
                    self.samplers.append(Sampler(data, members, torch.ones(len(data))))
                    weights.append(float(weight))
        self.proportions = torch.tensor(weights)

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        kinds = torch.multinomial(self.proportions, self.batch_size, replacement=True).tolist()
        return _batch([self.slice_cache[self.samplers[kind].draw()] for kind in kinds], self.classes, augmented=True)


class PlainCandidateBatches(Dataset[dict[str, Tensor]]):
    """Candidates as they are, in order, for validation."""

    def __init__(self, data: Sequence[Slice], classes: Classes, batch_size: int) -> None:
        self.classes = classes
        self.batches = [data[start : start + batch_size] for start in range(0, len(data), batch_size)]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return _batch(self.batches[index], self.classes, augmented=False)
