"""Batches for the detector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from .bank import Pool, Slice
from .sampling import Urn

DONOR_SEQUENCES = {"T1": ("T1", "T1c"), "T1c": ("T1c",), "T2": ("T2",), "FLAIR": ("FLAIR",)}
"""For a host's sequence, those whose lesions may be pasted in. Healthy heads have no post-contrast series."""
MIN_DONOR_PIXELS = 150


@dataclass(frozen=True)
class Example:
    image: Tensor
    mask: Tensor
    content: tuple[str, ...]
    label: str | None = None
    bank_index: int = -1
    """-1 for a slice whose error is not to be noted, such as a made-up one."""


def as_example(bank: Sequence[Slice], index: int) -> Example:
    item = bank[index]
    image = item.image / 255
    mask = torch.zeros_like(image) if item.mask is None else item.mask / 255
    return Example(image, mask, item.content, item.entry.label, index)


def as_batch(examples: Sequence[Example], images: Tensor, masks: Tensor) -> dict[str, Any]:
    return {
        "image": DetectorInput()(images),
        "label": {
            "map": functional.avg_pool2d(functional.pad(masks, (4, 4, 4, 4)), 8),
            "type": torch.tensor([TUMOR_TYPES.index(e.label) if e.label in TUMOR_TYPES else -1 for e in examples]),
            "content": torch.tensor(
                [[name in e.content or not e.content for name in CONTENT_CLASSES] for e in examples]
            ),
            "bank_index": torch.tensor([e.bank_index for e in examples]),
        },
    }


class PlainBatches(Dataset[dict[str, Any]]):
    """A bank's slices as they are, in order, for validation."""

    def __init__(self, data: Sequence[Slice], batch_size: int) -> None:
        self.bank = data
        self.batches = torch.arange(len(data)).split(batch_size) if data else ()

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> dict[str, Any]:
        examples = [as_example(self.bank, i) for i in self.batches[index].tolist()]
        return as_batch(examples, torch.stack([e.image for e in examples]), torch.stack([e.mask for e in examples]))


class DetectorBatches(Dataset[dict[str, Any]]):
    """Random augmented batches. ``shares`` weighs the pools and the made-up kinds, of those that the bank allows."""

    def __init__(self, data: Sequence[Slice], shares: Mapping[str, float], batch_size: int, batches: int) -> None:
        if all(item.mask is None for item in data):
            raise InputError(
                "The detector learns from masks, and no tumor in the train split has one. Pictures with only a label "
                "can train the classifier or the papers' networks: see docs/training.md."
            )
        self.bank, self.batch_size, self.batches = data, batch_size, batches
        self.difficulty = torch.ones(len(data)).share_memory_()  # so that a loader's workers see the miner's notes
        self.pools = {pool: self._urn(lambda item, pool=pool: item.pool == pool) for pool in Pool}  # type: ignore[misc]
        self.donors = {
            host: self._urn(lambda item, allowed=allowed: item.entry.sequence in allowed and _is_donor(item))  # type: ignore[misc]
            for host, allowed in DONOR_SEQUENCES.items()
        }
        self.hosts = self._urn(
            lambda item: (
                item.pool in (Pool.HEALTHY, Pool.BESIDE_LESION)
                and item.cerebrum is not None
                and bool(self.donors.get(item.entry.sequence or ""))
            )
        )
        self.stripped = self._urn(
            lambda item: item.pool == Pool.STRIPPED_CLEAR and item.entry.sequence in ("T2", "FLAIR")
        )
        self.enhanced = self._urn(lambda item: item.entry.sequence == "T1c" and item.content == ("T1c",))
        makers: dict[str, Callable[[], Example]] = {"phantom": self._phantom}
        makers |= {pool: partial(self._real, urn) for pool, urn in self.pools.items() if urn}
        makers |= {"pasted": self._pasted} if self.hosts else {}
        makers |= {"echo_planar": self._echo_planar} if self.stripped else {}
        makers |= {"subtraction": self._subtraction} if self.enhanced else {}
        self.makers = list(makers.values())
        self.shares = torch.tensor([float(shares[name]) for name in makers])

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> dict[str, Any]:
        examples = [self.makers[kind]() for kind in torch.multinomial(self.shares, self.batch_size, True).tolist()]
        images, masks = augment.move(torch.stack([torch.stack([e.image, e.mask]) for e in examples])).unbind(1)
        for i in augment.chance(0.12, len(examples)).nonzero()[:, 0].tolist():
            images[i] = augment.recontrast(images[i : i + 1])[0]
            if set(examples[i].content) & set(STRUCTURAL_SEQUENCES):
                examples[i] = replace(examples[i], content=STRUCTURAL_SEQUENCES, bank_index=-1)
        return as_batch(examples, augment.degrade(images), masks)

    def state_dict(self) -> dict[str, Tensor]:
        return {"difficulty": self.difficulty}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.difficulty.copy_(state["difficulty"])

    def _urn(self, belongs: Callable[[Slice], bool]) -> Urn:
        return Urn(self.bank, [i for i, item in enumerate(self.bank) if belongs(item)], self.difficulty)

    def _real(self, urn: Urn) -> Example:
        example = as_example(self.bank, urn.draw())
        item = self.bank[example.bank_index]
        if item.pool == Pool.NOT_BRAIN and augment.chance(0.5):
            return replace(example, image=synthesis.other_anatomy(example.image), bank_index=-1)
        if item.pool == Pool.PICTURE_CLEAR:  # a few of these do show a tumor, and mining would dwell on them
            return replace(example, bank_index=-1)
        if item.cerebrum and item.entry.sequence and item.mask is None and augment.chance(0.15):
            bright = item.entry.sequence in ("T2", "FLAIR")
            return replace(example, image=synthesis.add_white_matter_spots(example.image, item.cerebrum, bright))
        return example

    def _pasted(self) -> Example:
        host = self.bank[self.hosts.draw()]
        assert host.cerebrum and host.entry.sequence
        donor = as_example(self.bank, self.donors[host.entry.sequence].draw())
        sham = bool(augment.chance(0.2))
        # Small lesions are made only of enhancing ones: on T2 and FLAIR they would be white matter spots.
        scale = augment.uniform(0.3 if donor.content == ("T1c",) else 0.55, 1.1)
        image, mask = synthesis.paste_lesion(host.image / 255, host.cerebrum, donor.image, donor.mask, scale, sham)
        return Example(image, mask, DONOR_SEQUENCES[host.entry.sequence])

    def _echo_planar(self) -> Example:
        example = as_example(self.bank, self.stripped.draw())
        return Example(synthesis.echo_planar(example.image), example.mask, (NOT_STRUCTURAL,))

    def _subtraction(self) -> Example:
        example = as_example(self.bank, self.enhanced.draw())
        return Example(synthesis.subtraction(example.image), example.mask, (NOT_STRUCTURAL,))

    def _phantom(self) -> Example:
        image = synthesis.phantom()
        return Example(image, torch.zeros_like(image), (NOT_BRAIN,))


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
        indices, present = output["label"]["bank_index"].cpu(), output["label"]["map"].amax((1, 2)).cpu() > 0
        wanted = 1 + self.strength * (found - present.float()).abs()
        real = indices >= 0
        self.difficulty[indices[real]] = torch.lerp(self.difficulty[indices[real]], wanted[real], 0.6)


def _is_donor(item: Slice) -> bool:
    return item.mask is not None and item.entry.label != "pituitary" and int((item.mask > 127).sum()) > MIN_DONOR_PIXELS
