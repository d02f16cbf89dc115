"""One slice with what the detector should say of it, and batches of those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..labels import CONTENT_CLASSES, TUMOR_TYPES
from ..transforms.inputs import DetectorInput
from . import augment, synthesis
from .slice_cache import Slice

MIN_FULL_CELL = 0.15


@dataclass(frozen=True)
class Example:
    layers: Tensor
    """The image, the mask of tumors, and the mask of other lesions."""
    content: tuple[str, ...]
    label: str | None = None
    slice_index: int = -1
    """-1 for a slice whose error is not to be noted, such as a made-up one."""

    @property
    def image(self) -> Tensor:
        return self.layers[0]

    def showing(self, image: Tensor) -> "Example":
        """Another image with the same lesions."""
        return replace(self, layers=torch.cat([image[None], self.layers[1:]]))


def as_example(slice_cache: Sequence[Slice], index: int) -> Example:
    """A cached slice with its masks, scaled from 0 to 1."""
    item = slice_cache[index]
    masks = [torch.zeros_like(item.image) if mask is None else mask for mask in (item.mask, item.other_mask)]
    return Example(torch.stack([item.image, *masks]) / 255, item.content, item.entry.label, index)


def from_another_source(example: Example, origin: Slice) -> Example:
    """At times add a skull, or turn FLAIR into T2, as the data has strokes only on FLAIR without a skull."""
    if origin.entry.sequence == "FLAIR" and origin.content and augment.chance(0.25):
        example = example.showing(synthesis.flair_as_t2(example.image, origin.entry.has_skull))
        example = replace(example, content=("T2", "FLAIR"))
    if not origin.entry.has_skull and augment.chance(0.6):
        example = replace(example, layers=synthesis.add_skull(example.layers))
    return example


def as_batch(examples: Sequence[Example], layers: Tensor) -> dict[str, Any]:
    """The detector's input and targets, from the examples' augmented layers."""
    images, tumors, others = layers.unbind(1)
    return {
        "image": DetectorInput()(images),
        "label": {
            "map": _cell_targets(tumors),
            "abnormal_map": _cell_targets(torch.maximum(tumors, others)),
            "type": torch.tensor([TUMOR_TYPES.index(e.label) if e.label in TUMOR_TYPES else -1 for e in examples]),
            "content": torch.tensor(
                [[name in e.content or not e.content for name in CONTENT_CLASSES] for e in examples]
            ),
            "slice_index": torch.tensor([e.slice_index for e in examples]),
        },
    }


def _cell_targets(masks: Tensor) -> Tensor:
    """The fraction of each cell that is covered, scaled so that the best cell of even a small lesion is near 1."""
    covered = functional.avg_pool2d(functional.pad(masks, (4, 4, 4, 4)), 8)
    return covered / functional.max_pool2d(covered, 5, 1, 2).clamp(min=MIN_FULL_CELL)
