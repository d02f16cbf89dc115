"""The header that all objects of one report share: whose it is, who made it, and its UIDs."""

import re
import socket
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes

from monai_bundle.interface import (
    PRODUCT,
    Finding,
    StudyResult,
    derived_uid,
    is_uid,
    items,
    read_date,
    read_sex,
    text,
    values,
)

from .. import __version__
from .character_sets import choose_character_set
from .wording import series_description

MANUFACTURER = "pacs-node project"
NAMES = ("PatientName", "ReferringPhysicianName")
REQUIRED_TEXT = {"PatientID": 64, "AccessionNumber": 64, "StudyID": 16}
OPTIONAL_TEXT = {"IssuerOfPatientID": 64, "StudyDescription": 64}
ISSUER_SEQUENCES = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
ISSUER_TEXT = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType", "IdentifierTypeCode")
CODE_TEXT = ("CodeValue", "CodingSchemeDesignator", "CodeMeaning")
FIRST_SERIES_NUMBER = 9000
SERIES_PER_REVISION = 10
DEVICE_UID = derived_uid("device", socket.gethostname())


@dataclass(frozen=True)
class Predecessor:
    """The report that a new one replaces."""

    revision: int
    series_uid: str
    sop_instance_uid: str


@dataclass(frozen=True)
class Header:
    result: StudyResult
    source: Dataset
    """The header of one of the patient's files. Empty for NIfTI and NRRD."""
    revision: int = 1
    predecessor: Predecessor | None = None

    @property
    def seed(self) -> tuple[str, str]:
        """UIDs follow from all that the report was made from, because a PACS drops a second object with the same."""
        return self.result.study_uid, self.result.digest

    def arguments(self, kind: str, series: int, instance: int = 1) -> dict[str, Any]:
        """The arguments that highdicom's constructors have in common."""
        equipment = hd.ContributingEquipment(
            MANUFACTURER,
            codes.DCM.ProcessingEquipment,
            manufacturer_model_name=self.result.bundle.name[:64],
            software_versions=self.result.bundle.version,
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
            "series_description": series_description(self.result),
            "contributing_equipment": [equipment],
        }

    def placeholder(self, series_uid: str, sop_class_uid: str, sop_instance_uid: str) -> Dataset:
        """A source image as highdicom needs it. Real headers make it raise, so ``identify`` adds the patient later."""
        image = Dataset()
        for keyword in (*NAMES, *REQUIRED_TEXT, "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"):
            setattr(image, keyword, None)
        image.StudyInstanceUID, image.SeriesInstanceUID = self.result.study_uid, series_uid
        image.SOPClassUID, image.SOPInstanceUID, image.Modality = sop_class_uid, sop_instance_uid, "MR"
        return image

    def identify(self, target: Dataset, shown: Finding | None = None) -> Dataset:
        """File an object under the source's patient and study. ``shown`` is the finding that it pictures."""
        source = self.source
        for keyword in NAMES:
            setattr(target, keyword, next(iter(values(source, keyword)), ""))
        for keyword, length in (REQUIRED_TEXT | OPTIONAL_TEXT).items():
            if text(source, keyword) or keyword in REQUIRED_TEXT:
                setattr(target, keyword, text(source, keyword)[:length])
        for keyword in ISSUER_SEQUENCES:
            if issuers := [issuer for item in items(source, keyword)[:1] if (issuer := _copied(item, ISSUER_TEXT))]:
                setattr(target, keyword, issuers)
        for keyword in ("PatientBirthDate", "StudyDate"):
            setattr(target, keyword, f"{day:%Y%m%d}" if (day := read_date(source, keyword)) else "")
        clock = text(source, "StudyTime").replace(":", "")
        target.StudyTime = clock if re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", clock) else ""
        target.PatientSex = read_sex(source)
        _carry_time_zone(source, target)
        _carry_deidentification(source, target)
        if shown:
            _carry_loss(shown, target)
        choose_character_set(source, target)
        return target


def _carry_time_zone(source: Dataset, target: Dataset) -> None:
    """The offset holds for every time in an object, so ours are given in the source's zone."""
    offset = text(source, "TimezoneOffsetFromUTC")
    if not re.fullmatch(r"[+-](0\d|1[0-4])[0-5]\d", offset):
        return
    target.TimezoneOffsetFromUTC = offset
    now = datetime.now(datetime.strptime(offset, "%z").tzinfo)
    for name in ("Content", "InstanceCreation", "Series"):
        if target.get(f"{name}Date"):
            setattr(target, f"{name}Date", f"{now:%Y%m%d}")
            setattr(target, f"{name}Time", f"{now:%H%M%S}")


def _carry_deidentification(source: Dataset, target: Dataset) -> None:
    if (removed := text(source, "PatientIdentityRemoved").upper()) in ("YES", "NO"):
        target.PatientIdentityRemoved = removed
    if removed == "YES":
        methods = [_copied(item, CODE_TEXT) for item in items(source, "DeidentificationMethodCodeSequence")]
        if methods := [method for method in methods if len(method) == len(CODE_TEXT)]:
            target.DeidentificationMethodCodeSequence = methods
        stated = [str(method)[:64] for method in values(source, "DeidentificationMethod")]
        if stated or not methods:
            target.DeidentificationMethod = stated or "As in the source images"


def _carry_loss(finding: Finding, target: Dataset) -> None:
    """What derives from a lossy image is lossy too (PS3.3 C.7.6.1.1.5)."""
    losses = (section.image.lossy_compression for section in finding.mask.slices if section.image)
    if loss := next(filter(None, losses), None):
        ratios, methods = (value.split("\\") for value in loss)
        target.LossyImageCompression = "01"
        if all(re.fullmatch(r"\d{1,6}(\.\d{0,9})?", ratio) for ratio in ratios):
            target.LossyImageCompressionRatio = ratios
        if all(re.fullmatch(r"[A-Z0-9_]{1,16}", method) for method in methods):
            target.LossyImageCompressionMethod = methods


def _copied(item: Dataset, keywords: tuple[str, ...]) -> Dataset:
    copy = Dataset()
    for keyword in keywords:
        if text(item, keyword):
            setattr(copy, keyword, text(item, keyword))
    return copy


def can_reference(finding: Finding) -> bool:
    """NIfTI slices have no UIDs, and some DICOM files have malformed ones."""
    images = [finding.image, *(section.image for section in finding.mask.slices)]
    return all(image and is_uid(image.series_uid) and is_uid(image.sop_instance_uid) for image in images)
