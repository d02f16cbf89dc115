"""Storing a study's results: their facts in its rows, and their masks and pictures in files."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any

from monai_bundle.interface import LOST, Assessment, Bundle, SeriesHeader, SeriesResult, StudyResult, derived_uid

from ..errors import DamagedError
from ..spool.entries import list_names
from ..spool.layout import Spool
from .tables import Lesion, Series, Study

FINDING_FIELDS = {"findings", "other_areas"}
UNREADABLE = (ValueError, TypeError, FileNotFoundError)


class Blobs:
    """A study's masks and pictures, named by their content."""

    def __init__(self, spool: Spool, key: str) -> None:
        self.spool, self.folder = spool, spool.masks / key
        self._saved: set[str] = set()
        self._unwritten: dict[str, bytes] = {}

    def save(self, content: bytes) -> str:
        """Pydantic calls this, and would hide a fault of the disk, so the writing is left to ``flush``."""
        self._unwritten[name := _name(content)] = content
        return name

    def flush(self) -> None:
        """Write what was saved. Call it before the rows are committed."""
        while self._unwritten:
            name, content = self._unwritten.popitem()
            if name not in self._saved and not self._holds(name, content):
                self.spool.write(self.folder / name, content)
            self._saved.add(name)

    def load(self, name: str) -> bytes:
        content = (self.folder / name).read_bytes()
        if _name(content) != name:
            raise ValueError("The file is damaged.")
        return content

    def remove_others(self) -> None:
        """Remove all files that were not saved through this object. Call it once the rows are committed."""
        for name in set(list_names(self.folder)) - self._saved:
            (self.folder / name).unlink()

    def _holds(self, name: str, content: bytes) -> bool:
        return (self.folder / name).exists() and (self.folder / name).read_bytes() == content


class _NoBlobs:
    def load(self, name: str) -> bytes:
        return b""


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def save_result(study: Study, result: StudyResult, blobs: Blobs) -> None:
    """Replace a study's result and findings."""
    study.study_uid, study.verdict, study.score = result.study_uid, result.verdict, result.score
    study.out_of_scope, study.result = result.out_of_scope, result.model_dump_json(exclude=FINDING_FIELDS)
    study.findings = [
        Lesion(
            position=position,
            tracking_uid=finding.tracking_uid,
            is_other_area=position >= len(result.findings),
            finding=finding.model_dump_json(context=blobs),
        )
        for position, finding in enumerate((*result.findings, *result.other_areas))
    ]
    blobs.flush()


def load_result(study: Study, blobs: Blobs | None = None) -> StudyResult:
    """Without ``blobs``, masks and pictures come empty."""
    try:
        stored: dict[str, Any] = json.loads(study.result) | {
            "findings": [json.loads(row.finding) for row in study.findings if not row.is_other_area],
            "other_areas": [json.loads(row.finding) for row in study.findings if row.is_other_area],
        }
        return StudyResult.model_validate(stored, context=blobs or _NoBlobs())
    except UNREADABLE:
        raise DamagedError(f"The result of study {study.key} is damaged. Analyze it again, or forget it.") from None


def save_series(
    study: Study,
    counted: Sequence[SeriesResult],
    others: Iterable[SeriesResult],
    blobs: Blobs,
    archived: set[str],
    purged: set[str] | None = None,
) -> None:
    """``archived`` has the digests of the series whose images have left the inbox.

    ``purged`` has those whose images are gone, where the results themselves do not tell.
    """
    study.series = [
        Series(
            position=position,
            result=result.model_dump_json(context=blobs),
            counted=position < len(counted),
            archived=result.digest in archived,
            purged=result.purged if purged is None else result.digest in purged,
        )
        for position, result in enumerate((*counted, *others))
    ]
    blobs.flush()


def load_series(row: Series, blobs: Blobs) -> SeriesResult | None:
    """None if it is damaged."""
    try:
        return SeriesResult.model_validate(json.loads(row.result), context=blobs)
    except UNREADABLE:
        return None


def lost_series(key: str) -> SeriesResult:
    """Stands for a series whose images are gone and whose result cannot be read. It may have shown a tumor."""
    return SeriesResult(
        keys=frozenset(["lost"]),
        digest="lost",
        bundle=Bundle(name="unknown", version="unknown", digest="unknown"),
        header=SeriesHeader(uid=derived_uid(key, "lost"), is_mr=False),
        assessments=(Assessment(reason=f"{LOST}its stored result is damaged", precludes_negative=True),),
        purged=True,
    )
