"""From a site's own files to a manifest."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from .discovery import discover, with_patient_folders
from .labeling import Labels, by_folders, by_table, read_labels_table
from .leaks import find_duplicates, report_leaks, thumbnails
from .manifest import USUAL_NAMES, read_path, read_sequence, write_manifest
from .splitting import assign_splits

logger = logging.getLogger(__name__)


def prepare(
    source: str | None,
    dataset_dir: str,
    table: str | None = None,
    labels: Mapping[object, str] | None = None,
    segments: Sequence[str] | str = (),
    sequence: str | None = None,
    resplit: bool = False,
    held_out_share: float = 0.15,
    seed: int = 0,
) -> Path:
    """Write the manifest into ``dataset_dir``. The images stay where they are. configs/prepare.yaml has the options."""
    target = Path(str(dataset_dir), USUAL_NAMES[0])
    if target.exists():
        raise InputError(f"{target} exists, and may have been edited. Remove it, or set another --dataset_dir.")
    if not (source or table) or not (folder := Path(str(source)) if source else Path(str(table)).parent).is_dir():
        raise InputError("Set --source to the folder of the images, or --table to a CSV file of labels beside them.")
    folder, listing = folder.resolve(), Path(str(table)).resolve()
    rows = read_labels_table(listing) if table else []
    masks = {read_path(row, "mask", listing.parent).resolve() for row in rows if row.cells.get("mask")}
    meanings = Labels(labels or {})
    found = discover(folder, [segments] if isinstance(segments, str) else segments, masks)
    found = with_patient_folders(found, meanings.read)
    labeled = by_table(listing, rows, found, meanings) if table else by_folders(folder, found, meanings)
    if not (entries := [entry for entry in labeled if entry.split != "unused"]):
        raise InputError(f"There is no labeled picture, NIfTI, NRRD or structural DICOM series in {folder}.")
    usual = read_sequence(sequence or "", "--sequence")
    entries = [replace(e, sequence=e.sequence or usual, split="" if resplit else e.split) for e in entries]
    duplicates = find_duplicates(thumbnails(entries))
    entries = assign_splits(entries, duplicates, held_out_share, seed)
    write_manifest(target, entries)
    for split in ("train", "val", "test"):
        counts = Counter(entry.label for entry in entries if entry.split == split)
        logger.info("%s: %s", split, ", ".join(f"{n} {label}" for label, n in sorted(counts.items())) or "nothing")
    report_leaks(entries, duplicates, target.with_name("leaks.csv"))
    if any(entry.is_picture and entry.subject == entry.study for entry in entries):
        logger.warning("The pictures name no patient, so only duplicates are kept together. A --table can name them.")
    logger.info("Wrote %s. Check its labels and subjects before training.", target)
    return target
