"""Batches for the detector."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..errors import InputError
from ..labels import NOT_BRAIN, NOT_STRUCTURAL, STRUCTURAL_SEQUENCES
from . import augment, synthesis
from .examples import Example, as_batch, as_example, from_another_source
from .pasted_examples import PastedExamples
from .sampling import Sampler
from .slice_cache import Pool, Slice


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
        self.stripped = self._sampler(
            lambda item: item.pool == Pool.STRIPPED_CLEAR and item.entry.sequence in ("T2", "FLAIR")
        )
        self.enhanced = self._sampler(lambda item: item.entry.sequence == "T1c" and item.content == ("T1c",))
        pools: dict[str, Sampler] = {pool: self._sampler(partial(_is_in, pool)) for pool in Pool}
        pools["enhanced_clear"] = self._sampler(
            lambda item: item.entry.sequence == "T1c" and item.pool == Pool.BESIDE_LESION
        )
        pools["vertex_and_base"] = self._sampler(
            lambda item: item.pool in (Pool.HEALTHY, Pool.BESIDE_LESION) and item.sites is None
        )
        makers: dict[str, Callable[[], Example]] = {"phantom": self._phantom}
        makers |= {name: partial(self._real, sampler) for name, sampler in pools.items() if sampler}
        makers |= PastedExamples(data, self._sampler).makers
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
        return from_another_source(example, item)

    def _echo_planar(self) -> Example:
        example = as_example(self.slice_cache, self.stripped.draw())
        return Example(example.showing(synthesis.echo_planar(example.image)).layers, (NOT_STRUCTURAL,))

    def _subtraction(self) -> Example:
        example = as_example(self.slice_cache, self.enhanced.draw())
        return Example(example.showing(synthesis.subtraction(example.image)).layers, (NOT_STRUCTURAL,))

    def _phantom(self) -> Example:
        image = synthesis.phantom()
        return Example(torch.stack([image, *torch.zeros(2, *image.shape)]), (NOT_BRAIN,))


def _is_in(pool: Pool, item: Slice) -> bool:
    return item.pool == pool
