"""Which study a file belongs to, whose it is, and how old the patient is."""

import re
import unicodedata
from datetime import date, datetime

from pydicom import Dataset

from ..digests import derived_uid, digest
from ..results import Patient
from .elements import text

PRODUCT = "pacs-node brain tumor AI"
"""The Manufacturer's Model Name of every object that the node writes, by which they are known if they come back."""
SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O"}
YEARS_PER_UNIT = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1.0, "": 1.0}
OLDEST_YEARS = 125


def is_uid(value: str | None) -> bool:
    return bool(re.fullmatch(r"[0-9][0-9.]{0,63}", value or ""))


def is_own(header: Dataset) -> bool:
    """Whether this is one of the node's objects, forwarded or exported back."""
    return text(header, "ManufacturerModelName") == PRODUCT


def study_uid(header: Dataset) -> str:
    """The Study Instance UID, or in place of a missing or malformed one, a UID that the study's files agree on."""
    stated = text(header, "StudyInstanceUID")
    if is_uid(stated):
        return stated
    keywords = ("PatientID", "PatientName", "StudyDate", "AccessionNumber", "StudyID")
    return derived_uid(stated or [text(header, keyword) for keyword in keywords])


def read_patient(header: Dataset) -> Patient:
    """The patient as digests, which tell people within a study apart and hold no name."""
    salt = study_uid(header)
    patient_id = digest(salt, text(header, "PatientID") or _plain_name(header))
    unaccented = "".join(
        letter
        for letter in unicodedata.normalize("NFKD", text(header, "PatientName"))
        if not unicodedata.combining(letter)
    )
    born, sex = read_date(header, "PatientBirthDate"), read_sex(header)
    return Patient(
        id=patient_id,
        name=digest(patient_id, _plain_name(header)),
        name_parts=frozenset(digest(salt, part)[:8] for part in re.findall(r"[^\W_]+", unaccented.casefold())),
        birth_date=digest(salt, born.isoformat()) if born and born.year > 1900 else None,
        has_real_birth_date=bool(born and (born.month, born.day) != (1, 1)),
        sex=digest(salt, sex) if sex in ("M", "F") else None,
    )


def read_sex(header: Dataset) -> str:
    """M, F, O, or empty for anything else."""
    return SEXES.get(text(header, "PatientSex").upper(), "")


def _plain_name(header: Dataset) -> str:
    return re.sub(r"\W", "", text(header, "PatientName").casefold())


def read_date(header: Dataset, keyword: str) -> date | None:
    """A date with or without separators. None for the fillers that anonymizers write."""
    digits = re.sub(r"[-./]", "", text(header, keyword))
    try:
        found = datetime.strptime(digits, "%Y%m%d").date()
    except ValueError:
        return None
    return found if len(digits) == 8 and found.year > 1800 else None


def age_years(header: Dataset) -> float | None:
    """None where it is unknown. Anonymizers write an age of zero, or set the birth date to the study's year or day."""
    stated = re.fullmatch(r"(\d{1,3}) ?([DWMY]?)", text(header, "PatientAge").upper())
    if stated and 0 < (years := int(stated[1]) * YEARS_PER_UNIT[stated[2]]) <= OLDEST_YEARS:
        return years
    born, examined = read_date(header, "PatientBirthDate"), read_date(header, "StudyDate")
    if not born or not examined or born >= examined or born == date(examined.year, 1, 1):
        return None
    years = examined.year - born.year - ((examined.month, examined.day) < (born.month, born.day))
    return years if years <= OLDEST_YEARS else None
