"""What a training ran on, told by hashes and counts alone, so that it can be shared."""

import hashlib
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..datasets.entry import Entry, of_splits
from ..datasets.leaks import find_duplicates, report_leaks, thumbnails
from . import processes


def check_data(entries: Sequence[Entry], work_dir: str) -> dict[str, Any]:
    """Read every image, report leaks, and sum up each split."""
    listing = Path(work_dir, "leaks.csv") if processes.rank() == 0 else None
    leaks = report_leaks(entries, find_duplicates(thumbnails(entries)), listing)
    splits = sorted({entry.split for entry in entries})
    return {"data": {split: _describe_split(of_splits(entries, split)) for split in splits}, "leaks": leaks}


def describe(recipe: Mapping[str, Any], data: Mapping[str, Any], weights: Sequence[str | None]) -> dict[str, Any]:
    """``weights`` are the files that the training starts from."""
    return {
        "recipe": {**recipe, "processes": processes.count()},
        "versions": {"python": platform.python_version()} | {n: version(n) for n in ("monai", "torch", "numpy")},
        "initial_weights_sha256": [digest_files([Path(path)]) for path in weights if path],
        **data,
    }


def _describe_split(entries: Sequence[Entry]) -> dict[str, Any]:
    rows = sorted(
        f"{digest_files(e.dicom_files or [e.image])} {e.mask and digest_files([e.mask])} {e.label} {e.sequence}"
        + (f" {digest_files([e.other_mask])}" if e.other_mask else "")
        for e in entries
    )
    return {
        "patients": len({entry.subject for entry in entries}),
        "images": dict(sorted(Counter(entry.label for entry in entries).items())),
        "sha256": hashlib.sha256("\n".join(rows).encode()).hexdigest(),
    }


def digest_files(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()
