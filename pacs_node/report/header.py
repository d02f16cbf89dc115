"""The header that all objects of one report share: whose it is, who made it, and its UIDs."""

import re
import socket
from dataclasses import dataclass
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.charset import python_encoding
from pydicom.sr.codedict import codes

from monai_bundle.scripts.volumes.elements import items, text, values

from .. import PRODUCT, __version__
from ..analyze.results import Evidence, Outcome
from ..digests import derived_uid
from ..select.identity import is_uid, read_date
from ..spool.records import Report
from .wording import series_description

MANUFACTURER = "pacs-node project"
NAMES = ("PatientName", "ReferringPhysicianName")
REQUIRED_TEXT = {"PatientID": 64, "AccessionNumber": 64, "StudyID": 16}
OPTIONAL_TEXT = {"IssuerOfPatientID": 64, "StudyDescription": 64}
ISSUER_SEQUENCES = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
ISSUER_TEXT = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType", "IdentifierTypeCode")
FIRST_SERIES_NUMBER = 9000
SERIES_PER_REVISION = 10
DEVICE_UID = derived_uid("device", socket.gethostname())


@dataclass(frozen=True)
class Header:
    outcome: Outcome
    source: Dataset
    """The front of one of the study's files. Empty for NIfTI and NRRD."""
    seed: str
    revision: int = 1
    predecessor: Report | None = None

    def arguments(self, kind: str, series: int, instance: int = 1) -> dict[str, Any]:
        """The arguments that highdicom's constructors have in common."""
        equipment = hd.ContributingEquipment(
            MANUFACTURER,
            codes.DCM.ProcessingEquipment,
            manufacturer_model_name=self.outcome.model.name[:64],
            software_versions=self.outcome.model.version,
        )
        equipment.DeviceUID = DEVICE_UID
        return {
            "series_instance_uid": derived_uid(self.seed, self.revision, kind, series),
            "series_number": FIRST_SERIES_NUMBER + SERIES_PER_REVISION * self.revision + series,
            "sop_instance_uid": derived_uid(self.seed, self.revision, kind, series, instance),
            "instance_number": instance,
            "manufacturer": MANUFACTURER,
            "manufacturer_model_name": PRODUCT,
            "software_versions": __version__,
            "series_description": series_description(self.outcome),
            "contributing_equipment": [equipment],
        }

    def stand_in(self, series_uid: str, sop_class_uid: str, sop_instance_uid: str) -> Dataset:
        """A source image as highdicom needs it. Real headers make it raise, so ``identify`` adds the patient later."""
        image = Dataset()
        for keyword in (*NAMES, *REQUIRED_TEXT, "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"):
            setattr(image, keyword, None)
        image.StudyInstanceUID, image.SeriesInstanceUID = self.outcome.study_uid, series_uid
        image.SOPClassUID, image.SOPInstanceUID, image.Modality = sop_class_uid, sop_instance_uid, "MR"
        return image

    def identify(self, target: Dataset) -> Dataset:
        """File an object under the source's patient and study. Names keep their character set, and so their bytes."""
        source = self.source
        target.pop("SpecificCharacterSet", None)
        if (charset := values(source, "SpecificCharacterSet")) and all(term in python_encoding for term in charset):
            target.SpecificCharacterSet = charset
        elif charset or not source:
            target.SpecificCharacterSet = "ISO_IR 192"
        for keyword in NAMES:
            setattr(target, keyword, next(iter(values(source, keyword)), ""))
        for keyword, length in (REQUIRED_TEXT | OPTIONAL_TEXT).items():
            if text(source, keyword) or keyword in REQUIRED_TEXT:
                setattr(target, keyword, text(source, keyword)[:length])
        for keyword in ISSUER_SEQUENCES:
            if issuers := [issuer for item in items(source, keyword)[:1] if (issuer := _issuer(item))]:
                setattr(target, keyword, issuers)
        for keyword in ("PatientBirthDate", "StudyDate"):
            setattr(target, keyword, f"{day:%Y%m%d}" if (day := read_date(source, keyword)) else "")
        clock = text(source, "StudyTime").replace(":", "")
        target.StudyTime = clock if re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", clock) else ""
        sex = text(source, "PatientSex").upper()
        target.PatientSex = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O"}.get(sex, "")
        return target


def _issuer(item: Dataset) -> Dataset:
    issuer = Dataset()
    for keyword in ISSUER_TEXT:
        if text(item, keyword):
            setattr(issuer, keyword, text(item, keyword))
    return issuer


def can_reference(evidence: Evidence) -> bool:
    """NIfTI slices have no UIDs, and some DICOM files have malformed ones."""
    return is_uid(evidence.series.uid) and all(is_uid(outline.sop_instance_uid) for outline in evidence.outlines)
