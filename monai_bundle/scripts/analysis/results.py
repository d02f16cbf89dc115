"""What the analysis finds. These cross to the node as plain values: see ``analyzer_api`` in the metadata."""

from dataclasses import dataclass
from typing import Literal

from ..labels import TUMOR_TYPES

Verdict = Literal["tumor_suspected", "no_tumor_detected", "indeterminate", "not_analyzed"]
Side = Literal["left", "right", "midline", "bilateral"]
Status = Literal["suspected", "doubtful", "vetoed"]
Point = tuple[float, float]


@dataclass(frozen=True)
class Outline:
    """A lesion's contours on one slice, as (column, row), where (0, 0) is the first pixel's outer corner."""

    slice_index: int
    sop_instance_uid: str | None
    frame: int | None
    contours: tuple[tuple[Point, ...], ...]


@dataclass(frozen=True)
class Candidate:
    """A possible lesion in one volume."""

    score: float
    status: Status
    tumor_type: str | None
    side: Side
    size_mm: float
    """The longest diameter in any direction."""
    center_mm: tuple[float, float, float]
    box: tuple[float, float, float, float]
    """Left, top, right and bottom on the first outline's slice."""
    outlines: tuple[Outline, ...]
    """The slice with the largest section comes first."""


@dataclass(frozen=True)
class Assessment:
    """The result for one volume, or for images that were skipped."""

    used: bool = False
    reason: str | None = None
    """Why it was skipped, or what a reader should know about a volume that was used."""
    bars_negative: bool = False
    out_of_scope: bool = False
    center_mm: tuple[float, float, float] | None = None
    """The center of the brain, or of a volume in which none was recognized."""
    sequence: str | None = None
    covers_brain: bool = False
    score: float = 0.0
    candidates: tuple[Candidate, ...] = ()
    known_types: int = len(TUMOR_TYPES)
    """How many types the classifier chose from."""


@dataclass(frozen=True)
class Finding:
    """One lesion of a study: the candidate that shows it best, by its place in the assessments."""

    assessment: int
    candidate: int
    score: float


@dataclass(frozen=True)
class Conclusion:
    verdict: Verdict
    score: float | None = None
    reason: str | None = None
    tumor_type: str | None = None
    findings: tuple[Finding, ...] = ()
    out_of_scope: bool = False
    contrast_seen: bool = False
    known_types: int = len(TUMOR_TYPES)
