"""The results of a series and of a study. They are stored, so a change here is a change of the spool's format."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from ..digests import digest
from ..settings import Verdict

Side = Literal["left", "right", "midline", "bilateral"]
Triple = tuple[float, float, float]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Model(Frozen):
    name: str
    version: str
    digest: str


class Outline(Frozen):
    slice_index: int
    sop_instance_uid: str | None
    frame: int | None
    contours: tuple[tuple[tuple[float, float], ...], ...]


class Candidate(Frozen):
    score: float
    status: str
    side: Side
    size_mm: float
    box: tuple[float, float, float, float]
    outlines: tuple[Outline, ...]


class Grid(Frozen):
    """Where a stack's pixels lie."""

    shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    slice_spacing_mm: float
    orientation: tuple[float, ...]
    positions_mm: tuple[Triple, ...]


class Stack(Frozen):
    assessment: dict[str, Any]
    """As the bundle gave it, and as the bundle takes it back to conclude."""
    grid: Grid | None = None
    pictures: dict[int, bytes] = {}
    """A PNG of each of the strongest candidates. Dropped with the images."""


class SeriesResult(Frozen):
    key: str
    digest: str
    """Of the files and the bundle: while it holds, so does this result."""
    model: Model
    uid: str
    number: int | None = None
    description: str = ""
    sop_class_uid: str = ""
    frame_of_reference_uid: str = ""
    is_mr: bool = True
    claims_head: bool = False
    instances: frozenset[str] = frozenset()
    patients: frozenset[str] = frozenset()
    identity: str = ""
    age_years: float | None = None
    latest_file: str = ""
    arrived_ns: int = 0
    stacks: tuple[Stack, ...] = ()
    set_aside: bool = False
    purged: bool = False

    def without_images(self) -> "SeriesResult":
        stacks = tuple(stack.model_copy(update={"pictures": {}}) for stack in self.stacks)
        return self.model_copy(update={"stacks": stacks, "description": "", "purged": True})


class SeriesUse(Frozen):
    uid: str
    number: int | None
    description: str
    sequence: str | None
    used: bool
    reason: str | None


class Finding(Frozen):
    sop_instance_uid: str | None
    frame: int | None
    box: tuple[float, float, float, float]
    side: Side
    size_mm: float
    score: float


class Outcome(Frozen):
    """What is known of a study."""

    study_uid: str
    verdict: Verdict
    score: float | None = None
    tumor_type: str | None = None
    reason: str | None = None
    series: tuple[SeriesUse, ...] = ()
    findings: tuple[Finding, ...] = ()
    out_of_scope: bool = False
    contrast_seen: bool = False
    known_types: int = 3
    age_known: bool = True
    model: Model

    @property
    def signature(self) -> str:
        """What a reader acts on. A further report goes only when this changes, and not for a shift in a score."""
        return digest(self.verdict, self.tumor_type, sorted(finding.side for finding in self.findings))


class Evidence(Frozen):
    """What a report needs to draw a finding."""

    series: SeriesResult
    grid: Grid
    outlines: tuple[Outline, ...]
    picture: bytes | None


class StudyResult(Frozen):
    outcome: Outcome
    evidence: tuple[Evidence, ...]
    """One for each of the outcome's findings."""
    identity: str
    digest: str
