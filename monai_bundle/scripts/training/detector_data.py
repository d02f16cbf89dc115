"""Batches for the detector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import log
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from ..errors import InputError
from ..labels import CONTENT_CLASSES, NOT_BRAIN, NOT_STRUCTURAL, STRUCTURAL_SEQUENCES, TUMOR_TYPES
from ..transforms.inputs import DetectorInput
from . import augment, synthesis
from .sampling import Sampler
from .slice_cache import Pool, Slice

DONOR_SEQUENCES = {"T1": ("T1", "T1c"), "T1c": ("T1c",), "T2": ("T2",), "FLAIR": ("FLAIR",)}
"""For a host's sequence, those whose lesions may be pasted in. Healthy heads have no post-contrast series."""
MIN_DONOR_PIXELS = 150
MIN_FULL_CELL = 0.25
ENHANCING_DIAMETER_PIXELS = (6.0, 24.0)
ENHANCING_CONTRAST, FAINT_CONTRAST = (1.3, 2.4), (1.18, 1.5)
"""A thick slice dilutes a small lesion's enhancement, so half of them are faint."""
MASS_DIAMETER_PIXELS = (17.0, 48.0)
MASS_CONTRASTS = {"T1": (0.5, 0.85), "T1c": (1.3, 2.2), "T2": (1.2, 2.3), "FLAIR": (1.25, 1.9), None: (1.3, 2.2)}
EDEMA_CONTRASTS = {"T1": (0.7, 0.9), "T1c": (0.7, 0.9), "T2": (1.4, 2.0), "FLAIR": (1.3, 1.8)}
"""The signal of a pasted tumor and of its edema relative to the tissue around them, by the host's sequence."""
STRIPPED_CEREBRUM = (112.0, 112.0, 92.0, 70.0)
"""An ellipse inside the brain on a framed axial picture without a skull."""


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


def _cell_targets(masks: Tensor) -> Tensor:
    """The fraction of each cell that is covered, scaled so that the best cell of even a small lesion is near 1."""
    covered = functional.avg_pool2d(functional.pad(masks, (4, 4, 4, 4)), 8)
    return covered / functional.max_pool2d(covered, 5, 1, 2).clamp(min=MIN_FULL_CELL)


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


class PlainBatches(Dataset[dict[str, Any]]):
    """A slice cache's slices as they are, in order, for validation."""

    def __init__(self, data: Sequence[Slice], batch_size: int) -> None:
        self.slice_cache = data
        self.batches = torch.arange(len(data)).split(batch_size) if data else ()

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> dict[str, Any]:
        examples = [as_example(self.slice_cache, i) for i in self.batches[index].tolist()]
        return as_batch(examples, torch.stack([example.layers for example in examples]))


class DetectorBatches(Dataset[dict[str, Any]]):
    """Random augmented batches. ``proportions`` weighs the pools and the made-up kinds that the data allows."""

    def __init__(self, data: Sequence[Slice], proportions: Mapping[str, float], batch_size: int, batches: int) -> None:
        if all(item.mask is None for item in data):
            raise InputError(
                "The detector learns from masks, and no tumor in the train split has one. Pictures with only a label "
                "can train the classifier or the papers' networks: see docs/training.md."
            )
        self.slice_cache, self.batch_size, self.batches = data, batch_size, batches
        self.difficulty = torch.ones(len(data)).share_memory_()  # so that a loader's workers see the miner's notes
        self.pools = {pool: self._sampler(lambda item, pool=pool: item.pool == pool) for pool in Pool}  # type: ignore[misc]
        self.donors = {
            host: self._sampler(lambda item, allowed=allowed: item.entry.sequence in allowed and _is_donor(item))  # type: ignore[misc]
            for host, allowed in DONOR_SEQUENCES.items()
        }
        self.hosts = self._sampler(lambda item: _is_host(item) and bool(self.donors.get(item.entry.sequence or "")))
        self.stripped = self._sampler(
            lambda item: item.pool == Pool.STRIPPED_CLEAR and item.entry.sequence in ("T2", "FLAIR")
        )
        self.enhanced = self._sampler(lambda item: item.entry.sequence == "T1c" and item.content == ("T1c",))
        self.enhanced_clear = self._sampler(
            lambda item: item.entry.sequence == "T1c" and item.pool == Pool.BESIDE_LESION
        )
        self.mass_hosts = self._sampler(_is_mass_host)
        self.t1_hosts = self._sampler(lambda item: _is_mass_host(item) and item.entry.sequence in ("T1", "T1c"))
        self.t1c_hosts = (
            self._sampler(lambda item: _is_mass_host(item) and item.entry.sequence == "T1c") or self.t1_hosts
        )
        self.masses = (
            self._sampler(lambda item: item.entry.label == "meningioma" and _is_donor(item)) or self.donors["T1c"]
        )
        self.other_donors = self._sampler(
            lambda item: item.pool == Pool.LARGE_OTHER_LESION and item.entry.sequence == "FLAIR"
        )
        self.flair_hosts = self._sampler(lambda item: _is_host(item) and item.entry.sequence == "FLAIR")
        self.old_hosts = self._sampler(
            lambda item: item.pool == Pool.STRIPPED_PICTURE_CLEAR and item.entry.sequence == "FLAIR"
        )
        makers: dict[str, Callable[[], Example]] = {"phantom": self._phantom}
        makers |= {pool: partial(self._real, sampler) for pool, sampler in self.pools.items() if sampler}
        makers |= {"enhanced_clear": partial(self._real, self.enhanced_clear)} if self.enhanced_clear else {}
        makers |= {"pasted": self._pasted} if self.hosts else {}
        makers |= {"small_enhancing": self._small_enhancing} if self.t1_hosts and self.masses else {}
        makers |= {"mass": self._mass} if self.mass_hosts and self.masses else {}
        makers |= {"pasted_other": self._pasted_other} if self.flair_hosts and self.other_donors else {}
        makers |= {"pasted_into_old": self._pasted_into_old} if self.old_hosts and self.donors["FLAIR"] else {}
        makers |= {"echo_planar": self._echo_planar} if self.stripped else {}
        makers |= {"subtraction": self._subtraction} if self.enhanced else {}
        self.makers = list(makers.values())
        self.proportions = torch.tensor([float(proportions.get(name, 0)) for name in makers])

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> dict[str, Any]:
        examples = [self.makers[kind]() for kind in torch.multinomial(self.proportions, self.batch_size, True).tolist()]
        layers = augment.affine(torch.stack([example.layers for example in examples]))
        for i in augment.chance(0.1, len(examples)).nonzero()[:, 0].tolist():
            layers[i, 0] = augment.recontrast(layers[i, :1])[0]
            if set(examples[i].content) & set(STRUCTURAL_SEQUENCES):
                examples[i] = replace(examples[i], content=STRUCTURAL_SEQUENCES, slice_index=-1)
        layers[:, 0] = augment.degrade(layers[:, 0])
        return as_batch(examples, layers)

    def state_dict(self) -> dict[str, Tensor]:
        return {"difficulty": self.difficulty}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.difficulty.copy_(state["difficulty"])

    def _sampler(self, belongs: Callable[[Slice], bool]) -> Sampler:
        return Sampler(
            self.slice_cache, [i for i, item in enumerate(self.slice_cache) if belongs(item)], self.difficulty
        )

    def _real(self, sampler: Sampler) -> Example:
        example = as_example(self.slice_cache, sampler.draw())
        item = self.slice_cache[example.slice_index]
        if item.pool == Pool.NOT_BRAIN:
            changed = example.showing(synthesis.other_anatomy(example.image))
            return replace(changed, slice_index=-1) if augment.chance(0.5) else example
        if item.pool == Pool.PICTURE_CLEAR:  # a few of these do show a tumor, and mining would dwell on them
            example = replace(example, slice_index=-1)
        if item.cerebrum and item.entry.sequence and item.mask is None and augment.chance(0.15):
            bright = item.entry.sequence in ("T2", "FLAIR")
            example = example.showing(synthesis.add_white_matter_spots(example.image, item.cerebrum, bright))
        return _from_another_source(example, item)

    def _pasted(self) -> Example:
        host = self.slice_cache[self.hosts.draw()]
        assert host.cerebrum and host.entry.sequence
        donor = as_example(self.slice_cache, self.donors[host.entry.sequence].draw())
        # Small lesions are made only of enhancing ones: on T2 and FLAIR they would be white matter spots.
        scale = augment.uniform(0.3 if donor.content == ("T1c",) else 0.55, 1.1)
        sham = bool(augment.chance(0.2))
        image, mask = synthesis.paste_lesion(host.image / 255, host.cerebrum, donor.image, donor.layers[1], scale, sham)
        return _from_another_source(_with_tumor(image, mask, DONOR_SEQUENCES[host.entry.sequence]), host)

    def _pasted_other(self) -> Example:
        """A stroke or plaque in the head of a tumor patient or a volunteer."""
        host, donor = self.slice_cache[self.flair_hosts.draw()], as_example(self.slice_cache, self.other_donors.draw())
        assert host.cerebrum
        scale = augment.uniform(0.7, 1.0)
        image, mask = synthesis.paste_lesion(
            host.image / 255, host.cerebrum, donor.image, donor.layers[2], scale, sham=False, mass_effect=False
        )
        return _from_another_source(Example(torch.stack([image, torch.zeros_like(mask), mask]), host.content), host)

    def _pasted_into_old(self) -> Example:
        """A tumor in the head of a stroke patient."""
        host, donor = self.slice_cache[self.old_hosts.draw()], as_example(self.slice_cache, self.donors["FLAIR"].draw())
        scale, sham = augment.uniform(0.7, 1.2), bool(augment.chance(0.15))
        image, mask = synthesis.paste_lesion(
            host.image / 255, STRIPPED_CEREBRUM, donor.image, donor.layers[1], scale, sham
        )
        return _from_another_source(_with_tumor(image, mask, host.content), host)

    def _small_enhancing(self) -> Example:
        smallest, largest = ENHANCING_DIAMETER_PIXELS
        diameter_pixels = float(augment.uniform(log(smallest), log(largest)).exp())
        contrast = float(augment.uniform(*(FAINT_CONTRAST if augment.chance(0.5) else ENHANCING_CONTRAST)))
        host = self.slice_cache[(self.t1c_hosts if augment.chance(0.65) else self.t1_hosts).draw()]
        return self._with_mass(host, diameter_pixels, contrast, DONOR_SEQUENCES[host.entry.sequence or "T1"])

    def _mass(self) -> Example:
        """A round tumor of any signal, anywhere: it stands for the kinds that the data lacks."""
        host = self.slice_cache[self.mass_hosts.draw()]
        diameter_pixels = float(augment.uniform(*MASS_DIAMETER_PIXELS))
        contrast = float(augment.uniform(*MASS_CONTRASTS[host.entry.sequence]))
        return self._with_mass(host, diameter_pixels, contrast, host.content)

    def _with_mass(self, host: Slice, diameter_pixels: float, contrast: float, content: tuple[str, ...]) -> Example:
        assert host.sites is not None
        site = host.sites[int(torch.randint(len(host.sites), ()))].float()
        donor = as_example(
            self.slice_cache, (self.masses if augment.chance(0.7) else self.donors["T1c"] or self.masses).draw()
        )
        edema = 1.0
        if host.entry.sequence and augment.chance(0.3):
            edema = float(augment.uniform(*EDEMA_CONTRASTS[host.entry.sequence]))
        image, mask = synthesis.paste_mass(
            host.image / 255, site, donor.image, donor.layers[1], diameter_pixels, contrast, edema
        )
        return _from_another_source(_with_tumor(image, mask, content), host)

    def _echo_planar(self) -> Example:
        example = as_example(self.slice_cache, self.stripped.draw())
        return Example(example.showing(synthesis.echo_planar(example.image)).layers, (NOT_STRUCTURAL,))

    def _subtraction(self) -> Example:
        example = as_example(self.slice_cache, self.enhanced.draw())
        return Example(example.showing(synthesis.subtraction(example.image)).layers, (NOT_STRUCTURAL,))

    def _phantom(self) -> Example:
        image = synthesis.phantom()
        return _with_tumor(image, torch.zeros_like(image), (NOT_BRAIN,))


def _with_tumor(image: Tensor, mask: Tensor, content: tuple[str, ...]) -> Example:
    return Example(torch.stack([image, mask, torch.zeros_like(mask)]), content)


def _from_another_source(example: Example, origin: Slice) -> Example:
    """At times add a skull, or turn FLAIR into T2, as the data has strokes only on FLAIR without a skull."""
    if origin.entry.sequence == "FLAIR" and origin.content and augment.chance(0.25):
        example = example.showing(synthesis.flair_as_t2(example.image, origin.entry.has_skull))
        example = replace(example, content=("T2", "FLAIR"))
    if not origin.entry.has_skull and augment.chance(0.6):
        example = replace(example, layers=synthesis.add_skull(example.layers))
    return example


class HardSliceMiner:
    """A handler that notes the error on each slice, so that it is drawn up to ``1 + strength`` times as often."""

    def __init__(self, batches: DetectorBatches, strength: float) -> None:
        self.difficulty = batches.difficulty.fill_(1 + strength / 4)
        self.strength = strength

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._note_errors)

    def _note_errors(self, engine: Engine) -> None:
        output: Any = engine.state.output
        found = output["pred"][0][:, 0].detach().amax((1, 2)).sigmoid().cpu()
        indices, present = output["label"]["slice_index"].cpu(), output["label"]["map"].amax((1, 2)).cpu() > 0
        wanted = 1 + self.strength * (found - present.float()).abs()
        real = indices >= 0
        self.difficulty[indices[real]] = torch.lerp(self.difficulty[indices[real]], wanted[real], 0.6)


def _is_host(item: Slice) -> bool:
    return item.pool in (Pool.HEALTHY, Pool.BESIDE_LESION) and item.cerebrum is not None


def _is_mass_host(item: Slice) -> bool:
    return item.pool in (Pool.HEALTHY, Pool.BESIDE_LESION, Pool.PICTURE_CLEAR) and item.sites is not None


def _is_donor(item: Slice) -> bool:
    return item.mask is not None and item.entry.label != "pituitary" and int((item.mask > 127).sum()) > MIN_DONOR_PIXELS
