"""Finding the studies and series among files."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset

from .elements import text
from .files import is_volume_file
from .identity import is_own, study_uid
from .instances import series_key
from .opening import is_dicom, read_header

IDENTIFYING_KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "PatientID", "PatientName")


@dataclass
class Gathered:
    studies: dict[str, dict[str, list[Path]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    """The files of each series of each study."""
    volume_files: list[Path] = field(default_factory=list)
    skipped_files: int = 0


def is_identified(header: Dataset) -> bool:
    """Whether any patient, study or series can be read from a header."""
    return any(text(header, keyword) for keyword in IDENTIFYING_KEYWORDS)


def study_and_patient(header: Dataset) -> str:
    """A name that keeps apart two patients who share a Study Instance UID."""
    return f"{study_uid(header)} {text(header, 'PatientID')}"


def gather(files: Iterable[Path], study_of: Callable[[Dataset], str] = study_and_patient) -> Gathered:
    """``study_of`` names the study of a DICOM file. The node's own objects are left out."""
    gathered = Gathered()
    strays: list[Path] = []
    for path in files:
        if is_volume_file(path):
            gathered.volume_files.append(path)
        elif not is_dicom(path):
            gathered.skipped_files += 1
        elif is_identified(header := read_header(path)):
            if not is_own(header):
                gathered.studies[study_of(header)][series_key(header)].append(path)
        elif "MR Image" in getattr(header.file_meta.get("MediaStorageSOPClassUID"), "name", ""):
            strays.append(path)
        else:  # a DICOMDIR, say
            gathered.skipped_files += 1
    # An image cut short before its identifiers is counted as lost to the series that it lies among.
    neighbors = {p.parent: files for study in gathered.studies.values() for files in study.values() for p in files}
    for path in strays:
        if path.parent in neighbors:
            neighbors[path.parent].insert(0, path)
        else:
            gathered.skipped_files += 1
    return gathered


def walk(path: Path) -> Iterator[Path]:
    """The path if it is a file, else the files under it in order. Links are followed, but not in circles."""

    def refuse(error: OSError) -> None:
        raise error

    if not path.is_dir():
        yield path
        return
    visited = set()
    for folder, subfolders, names in os.walk(path, onerror=refuse, followlinks=True):
        visited.add(Path(folder).resolve())
        subfolders[:] = sorted(name for name in subfolders if Path(folder, name).resolve() not in visited)
        yield from (
            file for name in sorted(names) if not name.startswith("._") and (file := Path(folder, name)).is_file()
        )
