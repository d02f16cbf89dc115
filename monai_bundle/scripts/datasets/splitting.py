"""Splitting by patient. Patients who share an image count as one."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from .entry import Entry
from .leaks import Pair

LABEL_ONLY = "label only"


def assign_splits(entries: Sequence[Entry], duplicates: Iterable[Pair], fraction: float, seed: int) -> list[Entry]:
    """Fill in the splits that are empty, with ``fraction`` of each label's patients for val, and as many for test.

    Splits that are given stand, but if none is val, that is taken from train.
    """
    joined = DisjointSet(entry.subject.casefold() for entry in entries)
    for a, b in duplicates:
        joined.merge(entries[a].subject.casefold(), entries[b].subject.casefold())
    groups: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[joined[entry.subject.casefold()]].append(entry)
    given = {entry.split for entry in entries}
    movable = {""} if "val" in given else {"", "train"}
    strata: dict[str, list[str]] = defaultdict(list)
    chosen = {}
    for name, group in groups.items():
        if fixed := {entry.split for entry in group} - movable:
            chosen[name] = min(fixed)
        else:
            strata[_stratum(group)].append(name)
    drawn = [split for split in ("val", "test") if split not in given]
    for stratum, names in strata.items():
        names.sort(key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())
        chosen |= dict(zip(names, _deal(len(names), drawn, fraction, stratum == LABEL_ONLY), strict=True))
    moved = {name for names in strata.values() for name in names}
    return [
        entry if entry.split and name not in moved else replace(entry, split=chosen[name])
        for entry in entries
        for name in [joined[entry.subject.casefold()]]
    ]


def _stratum(group: Sequence[Entry]) -> str:
    if all(entry.has_tumor and not (entry.mask or entry.is_picture or entry.split) for entry in group):
        return LABEL_ONLY
    return min(entry.label for entry in group)


def _deal(count: int, drawn: Sequence[str], fraction: float, label_only: bool) -> list[str]:
    """Whole series of a tumor with no mask teach nothing, so all of those serve for calibration and evaluation."""
    if label_only:
        return [(drawn or ["val"])[index % max(len(drawn), 1)] for index in range(count)]
    held = [split for split in drawn for _ in range(max(1, round(fraction * count)))][: count - 1]
    return held + ["train"] * (count - len(held))
