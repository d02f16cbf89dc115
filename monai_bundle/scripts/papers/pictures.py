"""Batches of whole pictures, each resized and preprocessed once."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from tqdm import tqdm

from ..datasets.entry import Entry, of_splits
from ..errors import InputError
from ..labels import NO_TUMOR, UNTYPED_TUMOR
from ..training import augment, processes


def only_pictures(entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.is_picture]


def class_list(entries: Sequence[Entry], train_splits: Collection[str]) -> list[str]:
    """The manifest's labels, no_tumor first."""
    trained = {entry.label for entry in of_splits(entries, train_splits)}
    if untrained := {entry.label for entry in entries} - trained:
        raise InputError(f"No picture to train on is labeled {' or '.join(sorted(untrained))}.")
    if UNTYPED_TUMOR in trained and any(entry.has_type for entry in entries):
        raise InputError("Some tumors have a type and some have none. Leave one kind out, with --exclude_sources.")
    if len(trained) < 2:
        raise InputError(f"Every picture is labeled {trained.pop()}, and training needs two classes.")
    return sorted(trained, key=lambda label: (label != NO_TUMOR, label))


@dataclass(frozen=True)
class Pictures:
    layers: Tensor
    """Each picture, and its mask, which is 0 where it has none."""
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def batch(self, indices: list[int]) -> dict[str, Any]:
        return {"image": _three_channels(self.layers[indices, 0].float()), "label": self.labels[indices]}

    def training_batch(self, indices: list[int], augmented: bool) -> dict[str, Any]:
        layers = self.layers[indices].float()
        images, masks = (augment.affine(layers) if augmented else layers).unbind(1)
        images = augment.gamma(images) if augmented else images
        return {"image": _three_channels(images), "label": {"class": self.labels[indices], "mask": masks}}


@dataclass(frozen=True)
class PictureReader:
    classes: Sequence[str]
    pixels: int
    preprocessing: Callable[[Tensor], Tensor]

    def read(self, entries: Sequence[Entry]) -> Pictures:
        layers = torch.zeros(len(entries), 2, self.pixels, self.pixels, dtype=torch.float16)
        for pair, entry in zip(layers, tqdm(entries, "Reading pictures", disable=None), strict=True):
            volume, mask = entry.read()
            pair[:1] = self.preprocessing(self._resized(volume.pixels) / max(255.0, float(volume.pixels.max())))
            pair[1:] = 0 if mask is None else self._resized(mask)
        return Pictures(layers, torch.tensor([self.classes.index(entry.label) for entry in entries]))

    def _resized(self, pixels: NDArray[Any]) -> Tensor:
        size = (self.pixels, self.pixels)
        return functional.interpolate(torch.from_numpy(pixels).float()[None], size, mode="bilinear", antialias=True)[0]


def _three_channels(images: Tensor) -> Tensor:
    return images[:, None].expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)


def shuffled_batches(dataset: Pictures, batch_size: int, augmented: bool, seed: int, workers: int) -> DataLoader[int]:
    """Every picture once an epoch, shared out among the processes."""
    indices: Dataset[int] = range(len(dataset))  # type: ignore[assignment]
    sampler: DistributedSampler[int] = DistributedSampler(indices, processes.count(), processes.rank(), seed=seed)
    batch = partial(dataset.training_batch, augmented=augmented)
    return processes.make_loader(indices, workers, batch_size=batch_size, sampler=sampler, collate_fn=batch)


def ordered_batches(dataset: Pictures, batch_size: int = 32) -> DataLoader[int]:
    return DataLoader(range(len(dataset)), batch_size, collate_fn=dataset.batch)  # type: ignore[arg-type]
