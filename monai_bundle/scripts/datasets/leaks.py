"""Reading every image once before training, to find the unreadable, the duplicated, and patients in two splits."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.spatial import KDTree
from tqdm import tqdm

from ..errors import InputError
from .entry import Entry
from .tables import write_table

THUMBNAIL_PIXELS = 32
SAME_DISTANCE = 0.045
"""Between thumbnails of unit length: a correlation of 0.999. Most resized or recompressed copies lie within it."""
INDEXED_COMPONENTS = 12
NAMED_FAULTS = 10

logger = logging.getLogger(__name__)
Pair = tuple[int, int]


@dataclass(frozen=True)
class Leak:
    kind: str
    entry: Entry
    other: Entry


def thumbnails(entries: Sequence[Entry]) -> NDArray[np.float32]:
    """Each image's middle slice, small, and free of brightness and contrast."""
    small, faults = np.zeros((len(entries), THUMBNAIL_PIXELS**2), np.float32), []
    for row, entry in zip(small, tqdm(entries, "Checking images", disable=None), strict=True):
        try:
            volume, mask = entry.read()
            if entry.has_tumor and not entry.is_picture and mask is not None and not mask.any():
                raise InputError(f"{entry.mask} is empty, but {entry.image} is labeled {entry.label}.")
            middle = Image.fromarray(volume.pixels[len(volume.pixels) // 2])
            row[:] = np.asarray(middle.resize((THUMBNAIL_PIXELS,) * 2, Image.Resampling.BILINEAR)).ravel()
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join([f"{len(faults)} file(s) must be mended or removed:", *faults[:NAMED_FAULTS]]))
    small -= small.mean(1, keepdims=True)
    return small / np.maximum(np.linalg.norm(small, axis=1, keepdims=True), 1e-6)


def find_duplicates(small: NDArray[np.float32]) -> list[Pair]:
    """Pairs of indices. A projection only shortens distances, so its tree misses no pair."""
    shown = np.flatnonzero(np.linalg.norm(small, axis=1) > 0.5)
    if len(shown) < 2:
        return []
    sample = small[shown[:: len(shown) // 500 + 1]]
    axes = np.linalg.svd(sample - sample.mean(0), full_matrices=False)[2][:INDEXED_COMPONENTS]
    near = shown[KDTree(small[shown] @ axes.T).query_pairs(SAME_DISTANCE, output_type="ndarray")]
    return sorted((a, b) for a, b in near.tolist() if np.linalg.norm(small[a] - small[b]) <= SAME_DISTANCE)


def find_leaks(entries: Sequence[Entry], duplicates: Iterable[Pair]) -> Iterator[Leak]:
    """Patients and images that lie in more than one split."""
    order = ("train", "val", "test")
    for pair in duplicates:
        other, entry = sorted((entries[index] for index in pair), key=lambda entry: order.index(entry.split))
        yield Leak(f"{entry.split} images with a duplicate in {other.split}", entry, other)
        if entry.label != other.label:
            yield Leak("images with a duplicate under another label", entry, other)
    by_patient: dict[str, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        by_patient[entry.subject.casefold()].setdefault(entry.split, entry)
    for first, *others in (list(splits.values()) for splits in by_patient.values()):
        yield from (Leak("patients in more than one split", first, other) for other in others)


def report_leaks(entries: Sequence[Entry], duplicates: Iterable[Pair], path: Path | None) -> dict[str, int]:
    """Log and return the number of each kind. The cases name patients, so they go only to ``path``."""
    leaks = list(find_leaks(entries, duplicates))
    kinds = sorted({leak.kind for leak in leaks})
    counts = {kind: len({id(leak.entry) for leak in leaks if leak.kind == kind}) for kind in kinds}
    if path:
        header = ("kind", "image", "split", "subject", "other_image", "other_split", "other_subject")
        sides = ([cell for e in (one.entry, one.other) for cell in (e.image, e.split, e.subject)] for one in leaks)
        write_table(path, header, ([leak.kind, *cells] for leak, cells in zip(leaks, sides, strict=True)))
        for kind, count in counts.items():
            logger.warning("Found %d %s.", count, kind)
        if any(leak.entry.split != leak.other.split for leak in leaks):
            logger.warning("The splits leak, so results on val and test will be too good. %s has each case.", path)
        else:
            logger.info("No image and no patient is shared between splits.")
    return counts
