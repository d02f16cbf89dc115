"""The files that the pipeline is given, and what their headers say."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..digests import derived_uid, digest
from ..results import LOST, Assessment, Bundle, SeriesHeader, SeriesResult
from ..volumes.elements import integer, text
from ..volumes.files import is_volume_file
from ..volumes.gathering import Gathered
from ..volumes.identity import age_years, read_patient
from ..volumes.instances import MR_IMAGE_CLASSES, sop_class
from ..volumes.opening import read_header

MAX_DESCRIPTION_CHARACTERS = 64


@dataclass(frozen=True)
class SeriesFiles:
    keys: frozenset[str]
    paths: tuple[Path, ...]
    """In the order of arrival."""
    content_digest: str

    @classmethod
    def read(cls, key: str, paths: Sequence[Path]) -> Self:
        """For files whose digests are not known yet."""
        return cls(frozenset([key]), tuple(paths), digest(*map(_file_digest, paths)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The files of several series as one."""
        return cls(
            frozenset(key for part in parts for key in part.keys),
            tuple(path for part in parts for path in part.paths),
            digest(*(part.content_digest for part in parts)),
        )

    def result_digest(self, bundle: Bundle) -> str:
        """Changes with the files and with the bundle."""
        return digest(self.content_digest, bundle.digest)


@dataclass(frozen=True)
class StudyFiles:
    study_uid: str
    series: tuple[SeriesFiles, ...]
    """In the order in which their last files arrived."""


def list_studies(gathered: Gathered) -> list["LazyStudy"]:
    """Each NIfTI or NRRD file is a study of its own."""
    dicom = [LazyStudy(name.partition(" ")[0], series) for name, series in gathered.studies.items()]
    return dicom + [LazyStudy(None, {path.name: [path]}) for path in gathered.volume_files]


@dataclass(frozen=True)
class LazyStudy:
    """A study among files on disk, which are read only when its turn comes."""

    study_uid: str | None
    paths: dict[str, list[Path]]

    def read(self) -> StudyFiles:
        series = tuple(SeriesFiles.read(key, paths) for key, paths in self.paths.items())
        return StudyFiles(self.study_uid or derived_uid("study", series[0].content_digest), series)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sop_digest(sop_instance_uid: str) -> str:
    """How a refused image is matched with the one that comes later."""
    return digest(sop_instance_uid)[:12]


def describe_series(files: SeriesFiles, dicom_paths: Sequence[Path], was_used: bool = False) -> SeriesHeader:
    """``dicom_paths`` has a file of each patient, and ends with the image that came last."""
    if not dicom_paths:
        return SeriesHeader(uid=derived_uid(files.content_digest))
    headers = [read_header(path) for path in dicom_paths]
    latest = headers[-1]
    return SeriesHeader(
        uid=text(latest, "SeriesInstanceUID") or derived_uid(min(files.keys)),
        number=integer(latest, "SeriesNumber"),
        description=text(latest, "SeriesDescription")[:MAX_DESCRIPTION_CHARACTERS],
        is_mr=was_used or sop_class(latest) in MR_IMAGE_CLASSES,
        claims_head=text(latest, "BodyPartExamined").upper() in ("BRAIN", "HEAD"),
        patient=read_patient(latest),
        patients=tuple(dict.fromkeys(map(read_patient, headers))),
        age_years=age_years(latest),
        file_index=files.paths.index(dicom_paths[-1]),
    )


def quarantine(files: SeriesFiles, bundle: Bundle, problem: str) -> SeriesResult:
    """The result for a series that the analysis did not survive. It reads only the header of one file."""
    return SeriesResult(
        keys=files.keys,
        digest=files.result_digest(bundle),
        bundle=bundle,
        header=describe_series(files, () if is_volume_file(files.paths[0]) else files.paths[-1:]),
        assessments=(Assessment(reason=LOST + problem, precludes_negative=True),),
        quarantined=True,
    )
