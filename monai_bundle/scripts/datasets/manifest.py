"""Manifests: CSV tables that list labeled images, one a row. docs/data.md describes the columns."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from ..volumes.elements import text
from ..volumes.files import is_picture, is_volume_file
from ..volumes.gathering import walk
from .dicom import DicomSeries, find_series
from .entry import Entry
from .tables import Row, read_table, write_table
from .vocabulary import LABEL_HELP, SEQUENCES, SPLITS, plain, read_label, write_label

USUAL_NAMES = ("manifest.csv", "volumes.csv", "slices.csv")
WRITTEN_COLUMNS = ("image", "series", "mask", "segments", "label", "split", "subject", "study", "sequence")
SKULL = dict.fromkeys(("", "1", "1.0", "1,0"), True) | dict.fromkeys(("0", "0.0", "0,0"), False)


def read_manifests(
    dataset_dir: str,
    manifests: Sequence[str] | str | None = None,
    source_sequences: Mapping[str, str] | None = None,
    exclude_sources: Sequence[str] = (),
    split_column: str = "split",
) -> list[Entry]:
    """The entries that are in use. ``source_sequences`` gives the sequence of a source's rows that state none."""
    folder = Path(str(dataset_dir))
    names = [manifests] if isinstance(manifests, str) else manifests
    if not (names := names or [name for name in USUAL_NAMES if (folder / name).exists()]):
        raise InputError(f"There is no {USUAL_NAMES[0]} in {folder}. Make one with prepare.yaml, or set --dataset_dir.")
    return [
        replace(entry, sequence=entry.sequence or (source_sequences or {}).get(entry.source))
        for name in names
        for entry in _read(folder / name, split_column, bool(manifests))
        if entry.source not in exclude_sources
    ]


def _read(path: Path, split_column: str, named: bool) -> Iterator[Entry]:
    columns: dict[str, Sequence[str]] = dict.fromkeys(
        (*WRITTEN_COLUMNS, split_column, "group", "source", "origin", "skull", "other_mask", "parts"), ()
    )
    found, rows = read_table(path, columns)
    if split_column != "split" and split_column not in found and not named:
        return
    if missing := [name for name in ("image", "label", split_column) if name not in found]:
        raise InputError(f"The header of {path} lacks: {', '.join(missing)}.")
    series_in: dict[Path, list[DicomSeries]] = {}
    for row in rows:
        word = row.cells[split_column] or ("" if split_column == "split" else "unused")
        if (split := read_split(word, row.place)) == "unused":
            continue
        entry = _entry(row, path.parent, split)
        if is_picture(entry.image) or is_volume_file(entry.image):
            yield entry
        else:
            if entry.image not in series_in:
                series_in[entry.image] = list(find_series(walk(entry.image), with_segmentations=False))
            yield from _dicom_entries(entry, row, series_in[entry.image])


def read_split(word: str, place: str) -> str:
    if plain(word) not in SPLITS:
        raise InputError(f"{place}: the split is '{word}', but must be train, val, test or unused.")
    return SPLITS[plain(word)]


def read_sequence(word: str, place: str) -> str | None:
    if plain(word) not in (*SEQUENCES, "", "unknown"):
        raise InputError(f"{place}: the sequence is '{word}', but must be T1, T1c, T2, FLAIR or unknown.")
    return SEQUENCES.get(plain(word))


def read_path(row: Row, column: str, folder: Path) -> Path:
    name = row.cells[column]
    if not name or not os.path.exists(path := folder / name.replace("\\", "/")):
        raise InputError(f"{row.place}: the {column} '{name}' does not exist.")
    return path


def _entry(row: Row, folder: Path, split: str) -> Entry:
    cells = row.cells
    if not (label := read_label(cells["label"])):
        raise InputError(f"{row.place}: the label '{cells['label']}' is not known. {LABEL_HELP}.")
    if cells.get("skull", "") not in SKULL:
        raise InputError(f"{row.place}: skull is '{cells['skull']}', but must be 0 or 1.")
    return Entry(
        image=read_path(row, "image", folder),
        mask=read_path(row, "mask", folder) if cells.get("mask") else None,
        other_mask=read_path(row, "other_mask", folder) if cells.get("other_mask") else None,
        parts=read_path(row, "parts", folder) if cells.get("parts") else None,
        segments=tuple(filter(None, map(str.strip, cells.get("segments", "").split("\\")))),
        listed_as=cells["image"],
        label=label,
        split=split,
        sequence=read_sequence(cells.get("sequence", ""), row.place),
        source="/".join(filter(None, (cells.get("source"), cells.get("origin")))) or "unnamed",
        subject=cells.get("subject") or cells.get("group") or cells.get("study") or cells["image"],
        study=cells.get("study") or cells["image"],
        has_skull=SKULL[cells.get("skull", "")],
    )


def _dicom_entries(entry: Entry, row: Row, found: Sequence[DicomSeries]) -> Iterator[Entry]:
    """A folder stands for each of its structural series, unless the row names one."""
    chosen = [series for series in found if row.cells.get("series", "") in ("", series.key)]
    if not chosen:
        raise InputError(f"{row.place}: {entry.image} holds no such structural MR series, and is no NIfTI or picture.")
    if len({text(series.header, "StudyInstanceUID") for series in chosen}) > 1:
        raise InputError(f"{row.place}: {entry.image} holds several studies. Give each a row.")
    if len(chosen) > 1 and (entry.mask or entry.sequence):
        raise InputError(f"{row.place}: {entry.image} holds several series. Name the one meant under 'series'.")
    for series in chosen:
        subject = (
            row.cells.get("subject") or row.cells.get("group") or text(series.header, "PatientID") or entry.subject
        )
        yield replace(entry, subject=subject, series=series.key, dicom_files=series.files)


def write_manifest(path: Path, entries: Sequence[Entry]) -> None:
    def relative(file: Path | None) -> str:
        return Path(os.path.relpath(file.absolute(), path.parent.resolve())).as_posix() if file else ""

    rows = (
        (relative(e.image), e.series, relative(e.mask), "\\".join(e.segments), write_label(e.label), e.split)
        + (e.subject, e.study, e.sequence)
        for e in entries
    )
    write_table(path, WRITTEN_COLUMNS, rows)
