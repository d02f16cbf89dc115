"""Every training slice, framed once as the analyzer frames it and kept in memory at 8 bits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from tqdm import tqdm

from ..datasets.entry import Entry, blaming
from ..datasets.masks import Mask
from ..labels import CORE, NOT_BRAIN, STRUCTURAL_SEQUENCES
from ..transforms.framing import VIEW_PIXELS, Head, View, X, Y, Z, find_head, frame
from .sites import find_sites

RESLICE_BELOW_MM = 4.2
LARGE_LESION_PIXELS = 300
TRAINING_STEP_MM = 3.0
BRAIN_DEPTH_MM = (12.0, 125.0)
NECK_DEPTH_MM = 175.0
"""Depths below the top of the head: axial slices in the first range show brain, and those past the second do not."""


class Pool(StrEnum):
    """The kinds of slice, which are drawn in set proportions."""

    LESION = "lesion"
    BESIDE_LESION = "beside_lesion"
    STRIPPED_LESION = "stripped_lesion"
    STRIPPED_CLEAR = "stripped_clear"
    PICTURE_LESION = "picture_lesion"
    PICTURE_CLEAR = "picture_clear"
    PICTURE_UNMASKED = "picture_unmasked"
    STRIPPED_PICTURE_CLEAR = "stripped_picture_clear"
    LARGE_OTHER_LESION = "large_other_lesion"
    SMALL_OTHER_LESION = "small_other_lesion"
    HEALTHY = "healthy"
    NOT_BRAIN = "not_brain"


@dataclass(frozen=True)
class Slice:
    entry: Entry
    image: Tensor
    mask: Tensor | None
    """The fraction of each pixel that is tumor, from 0 to 255. None if there is no tumor on this slice."""
    content: tuple[str, ...]
    """The content classes that would be right. Empty at the edge of the head, where any is."""
    cerebrum: tuple[float, float, float, float] | None
    """An ellipse well inside the brain: center row and column, then radii, in pixels."""
    other_mask: Tensor | None = None
    """As ``mask``, for lesions that are no tumor."""
    sites: Tensor | None = None
    """Rows and columns (n, 2) of some points in brain tissue, where a lesion may be pasted."""
    core_mask: Tensor | None = None
    """As ``mask``, for the tumor without its edema, where the data tells them apart."""

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker would get each tensor through a file descriptor of its own, and run out of them."""
        return {name: value.numpy() if isinstance(value, Tensor) else value for name, value in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    @cached_property
    def pool(self) -> Pool:
        """The kind of slice that it is drawn as."""
        entry, lesion = self.entry, self.mask is not None
        if entry.label == NOT_BRAIN:
            return Pool.NOT_BRAIN
        if entry.has_tumor and not entry.mask:
            return Pool.PICTURE_UNMASKED
        if self.other_mask is not None and not lesion:
            lesions, _ = ndimage.label(self.other_mask.numpy() > 127)
            large = np.bincount(lesions[lesions > 0]).max() >= LARGE_LESION_PIXELS
            return Pool.LARGE_OTHER_LESION if large else Pool.SMALL_OTHER_LESION
        if entry.is_picture and not entry.has_skull and not lesion:
            return Pool.STRIPPED_PICTURE_CLEAR
        if entry.is_picture:
            return Pool.PICTURE_LESION if lesion else Pool.PICTURE_CLEAR
        if not entry.has_skull:
            return Pool.STRIPPED_LESION if lesion else Pool.STRIPPED_CLEAR
        if not entry.has_tumor:
            return Pool.HEALTHY
        return Pool.LESION if lesion else Pool.BESIDE_LESION


def build_slice_cache(entries: Sequence[Entry], reslice: bool = True, unmasked_pictures: bool = False) -> list[Slice]:
    """With ``reslice``, finely sliced volumes are cut in all three planes. Tumors without a mask are left out,
    or with ``unmasked_pictures`` only the volumes among them."""
    usable = [e for e in entries if e.mask or not e.has_tumor or (unmasked_pictures and e.is_picture)]
    return [item for entry in tqdm(usable, "Framing images", disable=None) for item in _slices(entry, reslice)]


def _slices(entry: Entry, reslice: bool) -> Iterator[Slice]:
    volume, mask = entry.read()
    with blaming(entry.image):
        head = find_head(volume)
    other_mask, parts = entry.read_other_mask(volume), entry.read_parts(volume)
    core = None if parts is None else np.isin(parts, CORE)
    fine = reslice and not entry.is_picture and head.axes[volume.normal_axis].spacing_mm < RESLICE_BELOW_MM
    for axis in (X, Y, Z) if fine else (volume.normal_axis,):
        native = axis == volume.normal_axis
        view = frame(head, axis, TRAINING_STEP_MM if native else 2 * TRAINING_STEP_MM)
        if not native:
            view = replace(view, slab_mm=TRAINING_STEP_MM)
        images = _to_bytes(view.cut(head.voxels, head.axes))
        masks, other_masks, core_masks = (_cut_mask(one, view, head) for one in (mask, other_mask, core))
        sites = find_sites(images / 255, view, head, entry)
        for index, depth_mm in enumerate(view.coordinates_mm[0]):
            yield Slice(
                entry=entry,
                image=images[index],
                mask=masks[index],
                content=_content(entry, head, axis, depth_mm),
                cerebrum=None if entry.is_picture or entry.label == NOT_BRAIN else _cerebrum(head, view, depth_mm),
                other_mask=other_masks[index],
                sites=sites[index],
                core_mask=core_masks[index],
            )


def _cut_mask(mask: Mask | None, view: View, head: Head) -> list[Tensor | None]:
    """The mask on each slice of the view, or None where it is empty."""
    if mask is None:
        return [None] * len(view.coordinates_mm[0])
    sections = _to_bytes(view.cut(torch.from_numpy(mask).float(), head.axes))
    return [section.clone() if section.max() > 127 else None for section in sections]


def _to_bytes(values: Tensor) -> Tensor:
    return (values * 255).round().to(torch.uint8)


def _content(entry: Entry, head: Head, axis: int, position_mm: float) -> tuple[str, ...]:
    if entry.label == NOT_BRAIN:
        return (NOT_BRAIN,)
    sequences = (entry.sequence,) if entry.sequence else STRUCTURAL_SEQUENCES
    low_mm, high_mm = head.bounds_mm[axis]
    if entry.is_picture:
        return sequences
    if axis != Z:
        return sequences if low_mm + 20 < position_mm < high_mm - 20 else ()
    if high_mm - position_mm > NECK_DEPTH_MM:
        return (NOT_BRAIN,)
    return sequences if BRAIN_DEPTH_MM[0] < high_mm - position_mm < BRAIN_DEPTH_MM[1] else ()


def _cerebrum(head: Head, view: View, position_mm: float) -> tuple[float, float, float, float] | None:
    """This slice's section through an ellipsoid that fits into an adult's cerebrum."""
    level = np.abs(head.coarse_mm[Z] - (head.bounds_mm[Z, 1] - 55)).argmin()
    section = head.mask[:, :, level]
    if not section.any():
        return None
    spans_mm = (head.coarse_mm[X][section.any(1)], head.coarse_mm[Y][section.any(0)])
    center_mm = np.array([*((span[0] + span[-1]) / 2 for span in spans_mm), head.bounds_mm[Z, 1] - 68])
    radii_mm = np.array([*(max(np.ptp(span) / 2 - 14, 1) for span in spans_mm), 50])
    through, down, across = view.patient_axes
    shrink = 1 - ((position_mm - center_mm[through]) / radii_mm[through]) ** 2
    if shrink < 0.35:
        return None
    row = np.abs(view.coordinates_mm[1] - center_mm[down]).argmin()
    column = np.abs(view.coordinates_mm[2] - center_mm[across]).argmin()
    row_radius, column_radius = np.minimum(radii_mm[[down, across]] * shrink**0.5 / view.pixel_mm, VIEW_PIXELS / 2)
    return float(row), float(column), float(row_radius), float(column_radius)
