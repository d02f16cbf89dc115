"""Finding studies with C-FIND."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import product

from pydicom import Dataset
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelFind as FIND  # type: ignore[attr-defined]
from pynetdicom.status import code_to_category

from monai_bundle.scripts.volumes.elements import text, values

from ..deliver.dimse import PeerError, associate
from ..errors import UserError
from ..select.identity import is_uid, read_date
from ..settings import Destination, Settings


@dataclass(frozen=True)
class Query:
    accessions: tuple[str, ...] = ()
    patient_ids: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if not (self.accessions or self.patient_ids or self.since or self.until):
            raise UserError("Say which studies: give --accession, --patient-id, --since or --until.")
        if any(not value.strip() or set(value) & set("*?\\") for value in (*self.accessions, *self.patient_ids)):
            raise UserError("An accession number or patient id must not be empty, or hold *, ? or a backslash.")
        if self.since and self.until and self.since > self.until:
            raise UserError("--since is later than --until.")

    def identifiers(self) -> Iterator[Dataset]:
        days = "-".join(f"{day:%Y%m%d}" if day else "" for day in (self.since, self.until))
        for accession, patient_id in product(self.accessions or [""], self.patient_ids or [""]):
            identifier = Dataset()
            if not (accession + patient_id).isascii():
                identifier.SpecificCharacterSet = "ISO_IR 192"
            identifier.QueryRetrieveLevel, identifier.StudyInstanceUID, identifier.ModalitiesInStudy = "STUDY", "", "MR"
            identifier.AccessionNumber, identifier.PatientID = accession.strip(), patient_id.strip()
            identifier.StudyDate = "" if days == "-" else days
            yield identifier

    def matches(self, asked: Dataset, study: Dataset) -> bool:
        """A PACS may ignore a key or match loosely, and other patients' studies must not come along."""
        same = all(text(asked, key) in ("", text(study, key)) for key in ("AccessionNumber", "PatientID"))
        day = read_date(study, "StudyDate")
        early = self.since and (not day or day < self.since.date())
        late = self.until and (not day or day > self.until.date())
        has_mr = "MR" in (values(study, "ModalitiesInStudy") or ["MR"])
        return same and has_mr and not early and not late and is_uid(text(study, "StudyInstanceUID"))


def _find(association: Association, identifier: Dataset) -> Iterator[Dataset]:
    for status, match in association.send_c_find(identifier, FIND):
        if "Status" not in status or code_to_category(status.Status) not in ("Pending", "Success"):
            raise PeerError("its C-FIND failed, perhaps for too many matches: try a shorter date range")
        if match:
            yield match


def find_studies(settings: Settings, pacs: Destination, query: Query) -> list[Dataset]:
    with associate(settings, pacs, [build_context(FIND)]) as association:
        found = [
            study for asked in query.identifiers() for study in _find(association, asked) if query.matches(asked, study)
        ]
    return list({text(study, "StudyInstanceUID"): study for study in found}.values())


def find_mr_series(settings: Settings, pacs: Destination, study_uid: str) -> list[str]:
    identifier = Dataset()
    identifier.QueryRetrieveLevel, identifier.StudyInstanceUID = "SERIES", study_uid
    identifier.SeriesInstanceUID, identifier.Modality = "", ""
    with associate(settings, pacs, [build_context(FIND)]) as association:
        found = list(_find(association, identifier))
    return [text(series, "SeriesInstanceUID") for series in found if text(series, "Modality") in ("MR", "")]
