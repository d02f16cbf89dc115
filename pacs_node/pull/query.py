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

from monai_bundle.interface import is_uid, read_date, text, values

from ..errors import PeerError, UserError
from ..network.association import associate
from ..settings import Destination, Settings
from .splitting import Answer, Scope, find_all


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

    def scopes(self) -> Iterator[Scope]:
        """One for each combination of accession number and patient id."""
        first, last = (day.toordinal() if day else None for day in (self.since, self.until))
        for accession, patient_id in product(self.accessions or [""], self.patient_ids or [""]):
            yield Scope(accession=accession.strip(), patient_id=patient_id.strip(), days=(first, last))

    def matches(self, asked: Scope, study: Dataset) -> bool:
        """A PACS may ignore a key or match loosely, and other patients' studies must not come along.

        The modality is checked only here. Asked for it, some cut their list first and filter it afterward.
        """
        wanted = ((asked.accession, "AccessionNumber"), (asked.patient_id, "PatientID"))
        same = all(value in ("", text(study, keyword)) for value, keyword in wanted)
        day = read_date(study, "StudyDate")
        early = self.since and (not day or day < self.since.date())
        late = self.until and (not day or day > self.until.date())
        has_mr = "MR" in (values(study, "ModalitiesInStudy") or ["MR"])
        return same and has_mr and not early and not late and is_uid(text(study, "StudyInstanceUID"))


def _find(association: Association, identifier: Dataset) -> Answer:
    found, is_complete = [], True
    for status, match in association.send_c_find(identifier, FIND):
        if "Status" not in status:
            raise PeerError("it did not answer C-FIND")
        is_complete = code_to_category(status.Status) in ("Pending", "Success")
        found += [match] if match else []
    return Answer(found, is_complete)


def find_studies(settings: Settings, pacs: Destination, query: Query) -> list[Dataset]:
    """Every MR study that matches, however few the PACS lists at a time."""
    with associate(settings, pacs, [build_context(FIND)]) as association:
        found = [
            study
            for scope in query.scopes()
            for study in find_all(scope, lambda identifier: _find(association, identifier))
            if query.matches(scope, study)
        ]
    return list({text(study, "StudyInstanceUID"): study for study in found}.values())


def find_mr_series(settings: Settings, pacs: Destination, study: Dataset) -> list[str] | None:
    """The UIDs of a study's MR series. None if the PACS lists fewer series than it says the study has."""
    identifier = Dataset()
    identifier.QueryRetrieveLevel, identifier.StudyInstanceUID = "SERIES", text(study, "StudyInstanceUID")
    identifier.SeriesInstanceUID, identifier.Modality = "", ""
    with associate(settings, pacs, [build_context(FIND)]) as association:
        answer = _find(association, identifier)
    stated = text(study, "NumberOfStudyRelatedSeries")
    if not answer.is_complete or (stated.isdigit() and len(answer.matches) < int(stated)):
        return None
    return [text(series, "SeriesInstanceUID") for series in answer.matches if text(series, "Modality") in ("MR", "")]
