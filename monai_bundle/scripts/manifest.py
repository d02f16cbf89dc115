"""Manifests: CSV tables that list labeled images, one a row. docs/training.md describes the columns."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from .labels import NO_TUMOR, NOT_BRAIN, STRUCTURAL_SEQUENCES, TUMOR_TYPES
from .volumes.files import is_picture

UNTYPED_TUMOR = "tumor"
LABELS = (*TUMOR_TYPES, UNTYPED_TUMOR, NO_TUMOR, NOT_BRAIN)
SPLITS = ("train", "val", "test", "unused")
REQUIRED_COLUMNS = ("image", "label", "split")


class ManifestError(ValueError):
    """A manifest is wrong. The message names the file, the line and the fix."""


@dataclass(frozen=True)
class Entry:
    image: Path
    mask: Path | None
    label: str
    split: str
    sequence: str | None
    source: str
    subject: str
    study: str
    has_skull: bool

    @property
    def has_tumor(self) -> bool:
        return self.label not in (NO_TUMOR, NOT_BRAIN)

    @property
    def is_picture(self) -> bool:
        return is_picture(self.image)


def read_manifests(
    dataset_dir: str,
    manifests: Sequence[str],
    split: str,
    source_sequences: dict[str, str] | None = None,
    exclude_sources: Sequence[str] = (),
) -> list[Entry]:
    """The entries of one split. ``source_sequences`` gives the sequence of a source's rows that state none."""
    entries = [
        entry
        for name in ([manifests] if isinstance(manifests, str) else manifests)
        for entry in _read(Path(dataset_dir) / name, source_sequences or {})
        if entry.split == split and entry.source not in exclude_sources
    ]
    if not entries:
        raise ManifestError(f"The manifests in {dataset_dir} have no row whose split is '{split}'.")
    return entries


def _read(path: Path, source_sequences: dict[str, str]) -> Iterator[Entry]:
    try:
        decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    except FileNotFoundError:
        raise ManifestError(f"There is no manifest {path}. Set --dataset_dir and --manifests.") from None
    text = str(decoded or "")
    header_line = text.partition("\n")[0]
    rows = csv.reader(
        io.StringIO(text, newline=""), delimiter=max(",;\t", key=header_line.count), skipinitialspace=True
    )
    header = [name.strip().lower() for name in next(rows, [])]
    if missing := [name for name in REQUIRED_COLUMNS if name not in header]:
        raise ManifestError(f"The first line of {path} must name the columns, and lacks: {', '.join(missing)}.")
    for cells in rows:
        row = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
        if any(row.values()):
            yield _entry(row, path.parent, f"{path}, line {rows.line_num}", source_sequences)


def _entry(row: dict[str, str], folder: Path, place: str, source_sequences: dict[str, str]) -> Entry:
    def choice(column: str, allowed: Sequence[str], default: str = "") -> str:
        value = row.get(column) or default
        for name in allowed:
            if name.lower() == value.lower().replace(" ", "_"):
                return name
        raise ManifestError(f"{place}: {column} is '{value}', but must be one of {', '.join(allowed)}.")

    def file(column: str) -> Path:
        path = folder / row.get(column, "").replace("\\", "/")
        if path == folder or not path.exists():
            raise ManifestError(f"{place}: the {column} '{row.get(column, '')}' does not exist.")
        return path

    source = "/".join(filter(None, (row.get("source"), row.get("origin")))) or "unnamed"
    sequence = choice("sequence", (*STRUCTURAL_SEQUENCES, "unknown"), "unknown")
    image = file("image")
    subject = row.get("subject") or row.get("group") or row.get("study") or row["image"]
    return Entry(
        image=image,
        mask=file("mask") if row.get("mask") else None,
        label=choice("label", LABELS),
        split=choice("split", SPLITS),
        sequence=source_sequences.get(source) if sequence == "unknown" else sequence,
        source=source,
        subject=subject,
        study=row.get("study") or row["image"],
        has_skull=choice("skull", ("0", "1", "0.0", "1.0"), "1").startswith("1"),
    )
