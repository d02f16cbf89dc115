"""Real tumors, cut out for pasting."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..labels import STRUCTURAL_SEQUENCES
from . import augment, pasting
from .sampling import Sampler
from .slice_cache import Slice

MIN_DONOR_PIXELS = 150
NECROSIS_CONTRASTS = {"T1": (0.3, 0.6), "T1c": (0.5, 1.0), "T2": (2.0, 2.8), "FLAIR": (0.5, 1.5), None: (0.6, 2.4)}
"""Relative to the brain's signal, by sequence."""


class Donors:
    def __init__(self, slice_cache: Sequence[Slice]) -> None:
        self.slice_cache = slice_cache
        self.cores = {name: self._sampler(_has_core, name) for name in STRUCTURAL_SEQUENCES}
        meningiomas = self._sampler(lambda item: item.entry.label == "meningioma" and is_donor(item), "T1c")
        self.round_tumors = meningiomas or self._sampler(is_donor, "T1c")

    def patch(self, sequence: str | None, diameter_pixels: float, contrast: float) -> Tensor:
        """A ``donor_patch`` of a glioma's core or a round tumor, to be pasted with that size and contrast."""
        cores = self.cores[sequence or "T2"]
        if cores and augment.chance(0.55):
            return self._core_patch(cores.draw(), diameter_pixels)
        donor = self.slice_cache[self.round_tumors.draw()]
        assert donor.mask is not None
        patch = pasting.donor_patch(donor.image[None] / 255, donor.mask[None] / 255)
        if diameter_pixels > 7 and augment.chance(0.45):
            return pasting.with_necrosis(patch, float(augment.uniform(*NECROSIS_CONTRASTS[sequence])) / contrast)
        return patch

    def _core_patch(self, index: int, diameter_pixels: float) -> Tensor:
        """The smaller a lesion is made, the more of the donor's slices fall within one of the host's."""
        reach = int(augment.uniform(0, 1) * min(3.0, 24 / diameter_pixels) + 0.5)
        entry = self.slice_cache[index].entry
        slab = [item for item in self.slice_cache[max(index - reach, 0) : index + reach + 1] if item.entry is entry]
        cores = [torch.zeros_like(item.image) if item.core_mask is None else item.core_mask for item in slab]
        return pasting.donor_patch(torch.stack([item.image for item in slab]) / 255, torch.stack(cores) / 255)

    def _sampler(self, belongs: Callable[[Slice], bool], sequence: str) -> Sampler:
        indices = [i for i, item in enumerate(self.slice_cache) if item.entry.sequence == sequence and belongs(item)]
        return Sampler(self.slice_cache, indices, torch.ones(len(self.slice_cache)))


def is_donor(item: Slice) -> bool:
    """A pituitary tumor is known by its place, so it is pasted nowhere else."""
    return item.mask is not None and item.entry.label != "pituitary" and int((item.mask > 127).sum()) > MIN_DONOR_PIXELS


def _has_core(item: Slice) -> bool:
    return item.core_mask is not None and int((item.core_mask > 127).sum()) > 2 * MIN_DONOR_PIXELS
