"""The classes that a trained classifier gets: its types from the manifest, and where it may name them from val."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean

import torch
from torch import nn

from ..datasets.entry import Entry
from ..labels import STRUCTURAL_SEQUENCES, TUMOR_TYPES, UNTYPED_TUMOR, Classes
from .classifier_data import PlainCandidateBatches
from .engine import AutocastInferer

MIN_RECALL = 0.7
logger = logging.getLogger(__name__)


def listed_classes(entries: Sequence[Entry]) -> Classes:
    """With no type at all, the classifier only learns to tell tumors from false alarms."""
    types = {entry.label for entry in entries if entry.has_type and (entry.mask or entry.is_picture)}
    ordered = [*(name for name in TUMOR_TYPES if name in types), *sorted(types - set(TUMOR_TYPES))]
    return Classes(tuple(ordered or [UNTYPED_TUMOR]), typed_sequences=())


def validated_classes(classes: Classes, classifier: nn.Module, batches: PlainCandidateBatches) -> Classes:
    """A type is named on the sequences where each of at least two types was shown in val, and mostly recognized."""
    device, count = next(classifier.eval().parameters()).device, len(classes.tumor_types)
    right: dict[tuple[str | None, str], list[bool]] = defaultdict(list)
    with torch.no_grad():
        for index, items in enumerate(batches.batches):
            named = AutocastInferer()(batches[index]["image"].to(device), classifier)[:, :count].argmax(1)
            for item, choice in zip(items, named.tolist(), strict=True):
                right[item.entry.sequence, item.entry.label].append(classes.tumor_types[choice] == item.entry.label)
    sequences = tuple(
        sequence
        for sequence in STRUCTURAL_SEQUENCES
        if count > 1 and all(mean(right[sequence, name] or [False]) >= MIN_RECALL for name in classes.tumor_types)
    )
    logger.info("Reports will name a type on: %s.", ", ".join(sequences) or "no sequence, as val bears none out")
    return replace(classes, typed_sequences=sequences)
