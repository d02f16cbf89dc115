"""Getting all matches from a PACS that lists only so many, and may not say that it left some out.

An answer that is shorter than another was not cut. Any other is checked by asking for its parts: by date, then by time
of day, then by the first characters of the patient id and of the accession number.
"""

import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, time
from statistics import median_low

from pydicom import Dataset

from monai_bundle.interface import read_date, text

from ..errors import PeerError

Span = tuple[int | None, int | None]
"""The first and the last value. None leaves that end open."""
ALL_DAYS = (date(1900, 1, 1).toordinal(), date(2199, 12, 31).toordinal())
ALL_SECONDS = (0, 86_399)
ID_CHARACTERS = string.digits + string.ascii_uppercase + string.ascii_lowercase + " !#$%&'()+,-./:;<=>@[]^_{|}~"
MAX_ID_CHARACTERS = 64
LOOSE_ENDINGS = (" *", "%*", "_*")
"""A PACS may drop the space, or pass the others to its database as wildcards."""
RETURNED = ("StudyInstanceUID", "ModalitiesInStudy", "NumberOfStudyRelatedSeries")


@dataclass(frozen=True)
class Answer:
    matches: list[Dataset]
    is_complete: bool
    """False if it ended with a failure, as some do when there are too many matches."""


@dataclass(frozen=True)
class Scope:
    """The studies that one query asks for. An id that ends in * stands for all that begin so."""

    accession: str = ""
    patient_id: str = ""
    days: Span = (None, None)
    seconds: Span = (None, None)

    def has_ids_of(self, study: Dataset) -> bool:
        """A PACS may match more loosely, such as without case or leading spaces."""
        patterns = ((self.accession, "AccessionNumber"), (self.patient_id, "PatientID"))
        return all(text(study, keyword).startswith(pattern.removesuffix("*")) for pattern, keyword in patterns)

    def identifier(self) -> Dataset:
        """The identifier of a C-FIND at the study level."""
        identifier = Dataset()
        if not (self.accession + self.patient_id).isascii():
            identifier.SpecificCharacterSet = "ISO_IR 192"
        identifier.QueryRetrieveLevel = "STUDY"
        for keyword in RETURNED:
            setattr(identifier, keyword, "")
        identifier.AccessionNumber, identifier.PatientID = self.accession, self.patient_id
        days = [f"{date.fromordinal(day):%Y%m%d}" if day else "" for day in self.days]
        first, last = self.seconds
        # Each span starts where the one before ends, so that no spelling of a time falls between two.
        times = [_end_of(first - 1) if first else "", "" if last is None else _end_of(last)]
        identifier.StudyDate, identifier.StudyTime = ("-".join(ends) if any(ends) else "" for ends in (days, times))
        return identifier


def find_all(scope: Scope, find: Callable[[Dataset], Answer]) -> list[Dataset]:
    """All studies in a scope. Raises if a list is known to be cut, and cannot be split any further."""
    search = _Search(find)
    search.complete(scope, search.ask(scope), (_by_day, _by_time, _by_patient_id, _by_accession))
    return list(search.studies.values())


Split = Callable[[Scope, Sequence[Dataset]], list[Scope]]


class _Search:
    def __init__(self, find: Callable[[Dataset], Answer]) -> None:
        self.find = find
        self.studies: dict[str, Dataset] = {}
        self.longest = 0
        self.has_limit = False

    def ask(self, scope: Scope) -> Answer:
        answer = self.find(scope.identifier())
        self.studies |= {text(study, "StudyInstanceUID"): study for study in answer.matches}
        self.longest = max(self.longest, len(answer.matches))
        return answer

    def complete(self, scope: Scope, answer: Answer, splits: Sequence[Split]) -> None:
        """Find what ``answer`` may have left out of ``scope``."""
        if answer.is_complete and len(answer.matches) < max(self.longest, 2):
            return
        for index, split in enumerate(splits):
            parts = split(scope, answer.matches)
            answers = [self.ask(part) for part in parts[:2]]
            is_ignored = len(answers) == 2 and _uids(answers[0]) and _uids(answers[0]) == _uids(answers[1])
            if not parts or is_ignored:
                continue
            answers += [self.ask(part) for part in parts[2:]]
            self.has_limit |= any(_uids(one) - _uids(answer) for one in answers)
            if answer.is_complete and not any(one.matches for one in answers):  # the studies lack this key
                continue
            for part, part_answer in _worth_splitting(parts, answers):
                self.complete(part, part_answer, splits[index:])
            return
        if self.has_limit or not answer.is_complete:
            raise PeerError("its C-FIND fails or is cut short even for one patient and time: raise its limit")


def _worth_splitting(parts: Sequence[Scope], answers: Sequence[Answer]) -> list[tuple[Scope, Answer]]:
    """A part with no match of its own can still be cut short, where the PACS reads it as it does another part."""
    pairs = list(zip(parts, answers, strict=True))
    worth = [(part, answer) for part, answer in pairs if any(map(part.has_ids_of, answer.matches))]
    for part, answer in pairs:
        is_new = all(repr(part).casefold() != repr(other).casefold() for other, _ in worth)
        is_loose = any(pattern.endswith(LOOSE_ENDINGS) for pattern in (part.patient_id, part.accession))
        if not answer.is_complete and is_new and not is_loose:
            worth.append((part, answer))
    return worth


def _uids(answer: Answer) -> set[str]:
    return {text(study, "StudyInstanceUID") for study in answer.matches}


def _by_day(scope: Scope, seen: Sequence[Dataset]) -> list[Scope]:
    days = [day.toordinal() for study in seen if (day := read_date(study, "StudyDate"))]
    return [replace(scope, days=span) for span in _split_span(scope.days, ALL_DAYS, days)]


def _by_time(scope: Scope, seen: Sequence[Dataset]) -> list[Scope]:
    clocks = (re.match(r"(\d\d)(\d\d)?(\d\d)?", text(study, "StudyTime").replace(":", "")) for study in seen)
    seconds = [
        sum(int(part or 0) * unit for part, unit in zip(c.groups(), (3600, 60, 1), strict=True)) for c in clocks if c
    ]
    return [replace(scope, seconds=span) for span in _split_span(scope.seconds, ALL_SECONDS, seconds)]


def _split_span(span: Span, widest: tuple[int, int], seen: Sequence[int]) -> list[Span]:
    """Before, at and after the middle one of the values seen."""
    first, last = widest[0] if span[0] is None else span[0], widest[1] if span[1] is None else span[1]
    if first >= last:
        return []
    middle = median_low([value for value in seen if first <= value <= last] or [(first + last) // 2])
    return [(low, high) for low, high in ((first, middle - 1), (middle, middle), (middle + 1, last)) if low <= high]


def _by_patient_id(scope: Scope, seen: Sequence[Dataset]) -> list[Scope]:
    return [replace(scope, patient_id=one) for one in _longer(scope.patient_id, [text(s, "PatientID") for s in seen])]


def _by_accession(scope: Scope, seen: Sequence[Dataset]) -> list[Scope]:
    return [
        replace(scope, accession=one) for one in _longer(scope.accession, [text(s, "AccessionNumber") for s in seen])
    ]


def _longer(pattern: str, seen: Sequence[str]) -> list[str]:
    """The patterns that are one character longer, and the id that ends here."""
    start = pattern.removesuffix("*")
    if pattern and (pattern == start or len(start) >= MAX_ID_CHARACTERS - 1):
        return []
    following = dict.fromkeys(ID_CHARACTERS + "".join(one[len(start) : len(start) + 1] for one in seen))
    return [f"{start}{character}*" for character in following if character not in "*?\\"] + [start] * bool(start)


def _end_of(second: int) -> str:
    return f"{time(second // 3600, second // 60 % 60, second % 60):%H%M%S}.999999"
