"""Which study a file belongs to, whose it is, and how old the patient is."""

import re
from datetime import date, datetime

from pydicom import Dataset

from monai_bundle.scripts.volumes.elements import text

from .. import PRODUCT
from ..digests import derived_uid, digest

YEARS_PER_UNIT = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0, "": 1.0}
OLDEST_YEARS = 125


def is_uid(value: str | None) -> bool:
    return bool(re.fullmatch(r"[0-9][0-9.]{0,63}", value or ""))


def is_own(front: Dataset) -> bool:
    """One of the node's reports, forwarded or exported back."""
    return text(front, "ManufacturerModelName") == PRODUCT


def study_uid(front: Dataset) -> str:
    """The Study Instance UID, or in place of a missing or malformed one, a UID that the study's files agree on."""
    stated = text(front, "StudyInstanceUID")
    if is_uid(stated):
        return stated
    keywords = ("PatientID", "PatientName", "StudyDate", "AccessionNumber", "StudyID")
    return derived_uid(stated or [text(front, keyword) for keyword in keywords])


def study_key(uid: str) -> str:
    """The study's name in the spool, the logs and the queue."""
    return digest(uid)[:16]


def patient_digest(front: Dataset) -> str:
    """Differs between two patients in one study."""
    return digest(study_uid(front), text(front, "PatientID") or _plain_name(front))


def identity_digest(front: Dataset) -> str:
    """Changes when the patient's id or name is corrected, but not when a PACS only respells it."""
    return digest(patient_digest(front), _plain_name(front))


def _plain_name(front: Dataset) -> str:
    return re.sub(r"\W", "", text(front, "PatientName").casefold())


def read_date(front: Dataset, keyword: str) -> date | None:
    digits = re.sub(r"[-./]", "", text(front, keyword))
    try:
        found = datetime.strptime(digits, "%Y%m%d").date()
    except ValueError:
        return None
    return found if len(digits) == 8 and found.year > 1800 else None


def age_years(front: Dataset) -> float | None:
    """None where it is unknown. Anonymizers write an age of zero, or set the birth date to the study's year or day."""
    stated = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", text(front, "PatientAge").upper())
    if stated and 0 < (years := int(stated[1]) * YEARS_PER_UNIT[stated[2]]) <= OLDEST_YEARS:
        return years
    born, examined = read_date(front, "PatientBirthDate"), read_date(front, "StudyDate")
    if not born or not examined or born >= examined or born == date(examined.year, 1, 1):
        return None
    years = examined.year - born.year - ((examined.month, examined.day) < (born.month, born.day))
    return years if years <= OLDEST_YEARS else None
