"""Giving the images that were found their labels: from a table, from class folders, or from their masks."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..labels import NO_TUMOR, NOT_BRAIN, UNTYPED_TUMOR
from .discovery import Found, stem
from .entry import Entry
from .manifest import read_path, read_sequence, read_split
from .tables import Row, read_table
from .vocabulary import LABEL_HELP, SPLITS, plain, read_label

SKIP = "skip"
COLUMNS = {
    "image": ("file", "filename", "path", "filepath", "image_id", "image_name", "image_path", "scan", "folder"),
    "study": ("study_uid", "study_instance_uid", "accession", "accession_number"),
    "subject": ("subject_id", "patient", "patient_id", "case", "case_id", "mrn", "id"),
    "label": ("class", "diagnosis", "tumor_type", "category", "tumor"),
    "mask": ("mask_path", "seg", "segmentation"),
    "split": ("set", "subset"),
    "sequence": (),
}
logger = logging.getLogger(__name__)


class Labels:
    """Reads label words, with the user's own meanings first."""

    def __init__(self, meanings: Mapping[object, str]) -> None:
        self.meanings = {plain(word): SKIP if to == SKIP else read_label(str(to)) for word, to in meanings.items()}
        if unknown := [to for word, to in meanings.items() if not self.meanings[plain(word)]]:
            raise InputError(f"--labels has '{unknown[0]}', which is not known. {LABEL_HELP}, or {SKIP}.")

    def read(self, word: str) -> str | None:
        return self.meanings.get(plain(word)) or read_label(word)

    def refuse(self, word: str, place: object) -> InputError:
        example = f"""--labels "{{'{word}': 'glioma'}}\""""
        return InputError(
            f"{place}: the label '{word}' is ambiguous. Say what it means, as {example}. {LABEL_HELP}, or {SKIP}."
        )


def read_labels_table(path: Path) -> list[Row]:
    found, rows = read_table(path, COLUMNS)
    if "label" not in found or found.isdisjoint(("image", "study", "subject")):
        raise InputError(f"The header of {path} must name a 'label' column, and an 'image', 'study' or 'subject' one.")
    return rows


def by_folders(source: Path, found: Sequence[Found], labels: Labels) -> Iterator[Entry]:
    """Pictures that lie beside the class folders, such as a preview, are left out."""
    outlined = {one.entry.study for one in found if one.entry.mask}
    for one in found:
        entry = replace(one.entry, split=_folder_split(one))
        named = {label for folder in one.folders if (label := labels.read(folder))}
        if len(named) > 1 and named.isdisjoint((NO_TUMOR, NOT_BRAIN)):
            named.discard(UNTYPED_TUMOR)
        unexplained = [folder for folder in one.folders if plain(folder) not in SPLITS]
        if SKIP in named:
            continue
        if len(named) > 1:
            raise InputError(f"{entry.image} lies in folders of different labels: {', '.join(sorted(named))}.")
        if named:
            yield replace(entry, label=named.pop())
        elif entry.mask:
            mask = replace(entry, label=UNTYPED_TUMOR).read()[1]
            yield replace(entry, label=UNTYPED_TUMOR if mask is not None and mask.any() else NO_TUMOR)
        elif entry.dicom_files and entry.study in outlined:
            yield replace(entry, label=UNTYPED_TUMOR)
        elif unexplained and entry.is_picture:
            raise labels.refuse(unexplained[-1], entry.image.parent)
        elif entry.is_picture:
            logger.warning("Left out %s, which is in no class folder.", entry.image.relative_to(source))
        else:
            raise InputError(f"{entry.image} has no label. Put it in a class folder, or give --table or a mask.")


def by_table(table: Path, rows: Sequence[Row], found: Sequence[Found], labels: Labels) -> Iterator[Entry]:
    """Label the images that a table names."""
    index = _Index(table.parent, found)
    labeled: dict[int, tuple[Entry, Row]] = {}
    for row in rows:
        cells = row.cells
        if not (label := labels.read(cells["label"])):
            raise labels.refuse(cells["label"], row.place)
        for one in index.find(row) if label != SKIP else ():
            entry = replace(
                one.entry,
                label=label,
                split=read_split(cells["split"], row.place) if cells.get("split") else _folder_split(one),
                subject=cells.get("subject") or one.entry.subject,
                mask=read_path(row, "mask", table.parent) if cells.get("mask") else one.entry.mask,
                sequence=read_sequence(cells.get("sequence", ""), row.place) or one.entry.sequence,
            )
            if (earlier := labeled.setdefault(id(one), (entry, row)))[0] != entry:
                raise InputError(f"{earlier[1].place} and {row.place} disagree on {entry.image}.")
    if len(labeled) < len(found):
        logger.warning("Left out %d image(s) that the table gives no label.", len(found) - len(labeled))
    return (entry for entry, _ in labeled.values())


def _folder_split(one: Found) -> str:
    return next((SPLITS[plain(folder)] for folder in one.folders if plain(folder) in SPLITS), "")


class _Index:
    """The images by each name that a table may use: a path, a file's name or stem, a folder, or a DICOM id."""

    def __init__(self, folder: Path, found: Sequence[Found]) -> None:
        self.folder = folder
        self.by_path: dict[Path, list[Found]] = defaultdict(list)
        self.by_name: dict[str, list[Found]] = defaultdict(list)
        for one in found:
            image = one.entry.image
            for path in (image.resolve(), *image.resolve().parents):
                self.by_path[path].append(one)
            inner = ("/".join((*one.folders[start:], image.name)) for start in range(len(one.folders) + 1))
            for key in {self._key(name) for name in (*inner, stem(image), *one.folders, *one.ids) if name}:
                self.by_name[key].append(one)

    def find(self, row: Row) -> list[Found]:
        name = (row.cells.get("image") or row.cells.get("study") or row.cells.get("subject") or "").replace("\\", "/")
        exact = self.by_path.get((self.folder / name).resolve()) if name.strip("./") and "\0" not in name else None
        matches = exact or self.by_name.get(self._key(name), [])
        if not matches:
            raise InputError(f"{row.place}: no usable image, folder or DICOM id is named '{name}'.")
        studies = {one.entry.study: one.entry for one in matches}
        one_folder = all(one.entry.is_picture for one in matches) and len({one.folders for one in matches}) == 1
        if len(studies) > 1 and not one_folder:
            first, second = list(studies.values())[:2]
            raise InputError(
                f"{row.place}: '{name}' fits both {first.image} and {second.image}. Give each its own path."
            )
        return matches

    @staticmethod
    def _key(name: str) -> str:
        """A spreadsheet drops the leading zeros of a number."""
        return str(int(name)) if name.isdecimal() else name.casefold()
