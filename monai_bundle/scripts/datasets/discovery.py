"""Finding the images in a site's folder, with their masks, and what their names tell."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError
from ..volumes.elements import items, text
from ..volumes.files import is_picture, is_volume_file
from ..volumes.gathering import walk
from .dicom import DicomSeries, find_series
from .entry import Entry
from .masks import tumor_segments
from .vocabulary import SEQUENCES, SPLITS, plain

MASK_WORDS = frozenset("mask masks seg segs segmentation segmentations label labels labelstr labelsts gt roi".split())
IMAGE_WORDS = frozenset("image images imagestr imagests img imgs".split())
OTHER_MASKS = re.compile(r"(brain|head|skull|csf|wm|gm)[ _.-]?(mask|seg)")

Words = tuple[str, ...]


@dataclass(frozen=True)
class Found:
    entry: Entry
    """With no label and no split yet."""
    folders: Words
    """The folders from the source down to the image."""
    ids: Words = ()
    """Further names by which a table may know it."""


def discover(source: Path, segments: Collection[str], listed_masks: Collection[Path] = ()) -> list[Found]:
    """``listed_masks`` are those that a table pairs with their images itself."""
    files = [
        path
        for path in walk(source)
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(source).parts)
        and path not in listed_masks
    ]
    images = [path for path in files if is_picture(path) or is_volume_file(path)]
    others = [path for path in files if not (is_picture(path) or is_volume_file(path))]
    images = [path for path in images if not OTHER_MASKS.search(path.name.casefold())]
    return [*_files(source, images), *(_dicom(source, series, segments) for series in find_series(others))]


def with_patient_folders(found: Sequence[Found], is_class: Callable[[str], object]) -> list[Found]:
    """Files that name no patient get the first folder that tells them apart and is no class or split.

    If that is really a site or a batch, its patients only stay together, which cannot leak.
    """

    def own_folders(one: Found) -> list[str]:
        return [f for f in one.folders if not (is_class(f) or plain(f) in SPLITS or f.casefold() in IMAGE_WORDS)]

    unnamed = {
        id(one): own_folders(one) for one in found if one.entry.subject == one.entry.study and not one.entry.series
    }
    shared = len(os.path.commonprefix([own for own in unnamed.values() if own]))  # noqa: RUF071 (not text)
    return [
        replace(one, entry=replace(one.entry, subject=own[0])) if (own := unnamed.get(id(one), [])[shared:]) else one
        for one in found
    ]


def stem(path: Path) -> str:
    return re.sub(r"\.\w+(\.gz)?$", "", path.name, flags=re.IGNORECASE)


def _words(path: Path) -> Words:
    words = tuple(re.findall(r"[^\W_]+", stem(path).casefold()))
    return words[:-1] if is_volume_file(path) and len(words) > 2 and words[-1] == "0000" else words  # nnU-Net's channel


def _place(source: Path, path: Path) -> Words:
    """The same for a folder of images and the folder of masks beside it."""
    return tuple(
        part for part in path.parent.relative_to(source).parts if part.casefold() not in MASK_WORDS | IMAGE_WORDS
    )


def _is_mask(source: Path, path: Path) -> bool:
    return not MASK_WORDS.isdisjoint((*_words(path), *map(str.casefold, path.parent.relative_to(source).parts)))


def _files(source: Path, paths: Sequence[Path]) -> Iterator[Found]:
    """A mask goes with the image of the same name, and else with each sequence of the same name."""
    masks: dict[tuple[Words, Words], list[Path]] = defaultdict(list)
    images: dict[Words, list[Path]] = defaultdict(list)
    for path in paths:
        if _is_mask(source, path):
            masks[_place(source, path), _without(_words(path), MASK_WORDS | IMAGE_WORDS)].append(path)
        else:
            images[_place(source, path)].append(path)
    unpaired = dict(masks)
    for place, neighbors in images.items():
        cases = {_without(_words(path), {*SEQUENCES, *IMAGE_WORDS}) for path in neighbors}
        for path in neighbors:
            name = _without(_words(path), IMAGE_WORDS)
            case = _without(name, SEQUENCES)
            keys = [(place, name), (place, case), *([(place, ())] if len(cases) == 1 else [])]
            key = next((key for key in keys if key in masks), keys[0])
            if len(paired := masks.get(key, [])) > 1:
                raise InputError(f"{path} has several masks: {', '.join(map(str, paired))}. Keep one.")
            unpaired.pop(key, None)
            yield _file(source, path, paired[0] if paired else None, "/".join((*place, "_".join(case))))
    if unpaired:
        raise InputError(f"The mask {next(iter(unpaired.values()))[0]} fits no image by name. Pair them in a table.")


def _without(words: Words, dropped: Collection[str]) -> Words:
    return tuple(word for word in words if word not in dropped)


def _file(source: Path, path: Path, mask: Path | None, study: str) -> Found:
    bids = re.match(r"sub-[a-z0-9]+", path.name.casefold())
    patient = bids[0] if bids else study
    sequences = {SEQUENCES[word] for word in _words(path) if word in SEQUENCES}
    # "T2 FLAIR" is FLAIR, and "T1 post" is not plain T1.
    plain_t1 = sequences == {"T1"} and {"post", "gd", "gad", "ce", "c", "contrast", "km"}.isdisjoint(_words(path))
    sequence = "FLAIR" if sequences == {"T2", "FLAIR"} else min(sequences) if len(sequences) == 1 else None
    entry = Entry(path, "", "", patient, study, mask, sequence=None if sequence == "T1" and not plain_t1 else sequence)
    return Found(entry, path.parent.relative_to(source).parts, (patient, study.rpartition("/")[2]))


def _dicom(source: Path, series: DicomSeries, segments: Collection[str]) -> Found:
    folder = Path(os.path.commonpath([path.parent for path in series.files]))
    patient, study = text(series.header, "PatientID"), text(series.header, "StudyInstanceUID")
    entry = Entry(folder, "", "", patient or study, study, series=series.key, dicom_files=series.files)
    drawn = series.segmentations
    tumors = {path: found for path, h in drawn.items() if (found := tumor_segments(h, segments) or tumor_segments(h))}
    if len(tumors) > 1:
        raise InputError(
            f"Several segmentations outline a tumor on one series: {', '.join(map(str, tumors))}. Keep one."
        )
    if drawn and not tumors:
        labels = [text(segment, "SegmentLabel") for h in drawn.values() for segment in items(h, "SegmentSequence")]
        raise InputError(
            f"No segment of {min(drawn)} is known to be tumor: {labels}. Name it with --segments, or remove the file."
        )
    for path, found in tumors.items():
        entry = replace(entry, mask=path, segments=tuple(found.values()))
    return Found(entry, folder.relative_to(source).parts, (patient, study, text(series.header, "AccessionNumber")))
