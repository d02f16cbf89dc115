"""Gathering the studies in the folders, zips and files given to ``pacs-node analyze``."""

import os
import shutil
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from monai_bundle.scripts.volumes.elements import text
from monai_bundle.scripts.volumes.files import is_volume_file
from monai_bundle.scripts.volumes.instances import series_key
from monai_bundle.scripts.volumes.opening import is_dicom, read_front

from .. import PRODUCT
from ..errors import UserError
from ..settings import Limits
from .identity import study_uid

IDENTIFYING_KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "PatientID", "PatientName")


@dataclass
class Inputs:
    studies: dict[str, dict[str, list[Path]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    """The files of each series of each study."""
    volume_files: list[Path] = field(default_factory=list)
    skipped_files: int = 0


def list_files(paths: Iterable[Path], scratch: Path, limits: Limits) -> Iterator[Path]:
    """Every file under the paths, once. Zips are unpacked into ``scratch``, but not zips within zips."""
    for path in dict.fromkeys(file.resolve() for given in paths for file in _walk(given)):
        if path.suffix.lower() == ".zip":
            yield from _unpack(path, Path(mkdtemp(dir=scratch)), limits)
        else:
            yield path


def gather(files: Iterable[Path]) -> Inputs:
    inputs = Inputs()
    strays: list[Path] = []
    for path in files:
        if is_volume_file(path):
            inputs.volume_files.append(path)
        elif not is_dicom(path):
            inputs.skipped_files += 1
        elif any(text(front := read_front(path), keyword) for keyword in IDENTIFYING_KEYWORDS):
            if text(front, "ManufacturerModelName") != PRODUCT:
                inputs.studies[study_uid(front)][series_key(front)].append(path)
        elif "MR Image" in getattr(front.file_meta.get("MediaStorageSOPClassUID"), "name", ""):
            strays.append(path)
        else:  # a DICOMDIR, say
            inputs.skipped_files += 1
    # An image cut short before its identifiers is counted as lost to the series that it lies among.
    neighbors = {p.parent: files for study in inputs.studies.values() for files in study.values() for p in files}
    for path in strays:
        if path.parent in neighbors:
            neighbors[path.parent].insert(0, path)
        else:
            inputs.skipped_files += 1
    return inputs


def _walk(path: Path) -> Iterator[Path]:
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


def _unpack(path: Path, target: Path, limits: Limits) -> Iterator[Path]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            # zipfile never yields more than a member's declared size.
            size = sum(member.file_size for member in members)
            if len(members) > limits.zip_files or size > limits.zip_mb << 20:
                raise UserError(
                    f"{path} expands to more than {limits.zip_mb} MB or {limits.zip_files} files. Unpack it yourself."
                )
            if size > shutil.disk_usage(target).free:
                raise UserError(f"There is no room to unpack {path}. Set TMPDIR to a larger disk.")
            archive.extractall(target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"{path} is damaged or encrypted ({type(error).__name__}). Unpack it yourself.") from None
    yield from _walk(target)
