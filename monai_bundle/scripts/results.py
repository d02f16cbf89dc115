"""The result model, shared by the bundle and the node. It imports no torch.

Results cross from a bundle to the node as plain values, and the node stores them. A change here is therefore a change
of ``analyzer_api`` and of the node's stored format.
"""

import zlib
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, SerializationInfo, ValidationInfo

from .digests import digest
from .labels import TUMOR_TYPES

Verdict = Literal["tumor_suspected", "indeterminate", "not_analyzed", "no_tumor_detected"]
Side = Literal["left", "right", "midline", "bilateral"]
Kind = Literal["suspected", "doubtful", "unlike_tumor"]
Triple = tuple[float, float, float]
OUTLINE_COLOR = (255, 200, 0)
LOST = "could not be used: "
"""How the reason begins for images that could not be read or analyzed."""


def _save_blob(content: bytes, info: SerializationInfo) -> Any:
    return info.context.save(content) if info.context else content


def _load_blob(stored: Any, info: ValidationInfo) -> Any:
    return info.context.load(stored) if info.context else stored


Blob = Annotated[bytes, PlainSerializer(_save_blob), BeforeValidator(_load_blob)]
"""Bytes. Given a store as pydantic's context, they are kept there, and only their name is serialized."""


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Bundle(Frozen):
    """Which bundle made a result."""

    name: str
    version: str
    digest: str


class SourceImage(Frozen):
    """A DICOM image, or one frame of it."""

    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str
    frame: int | None = None
    """From 1, or None in a single-frame image."""
    series_number: int | None = None
    instance_number: int | None = None
    lossy_compression: tuple[str, str] | None = None
    """Its ratio and its method, which may be empty. None for an image that has lost nothing."""


class MaskSlice(Frozen):
    image: SourceImage | None
    position_mm: Triple


class Mask(Frozen):
    """A lesion's voxels, on the slices of its own stack that show it."""

    slices: tuple[MaskSlice, ...]
    shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    slice_spacing_mm: float
    orientation: tuple[float, ...]
    corner: tuple[int, int]
    size: tuple[int, int]
    """``bits`` covers this many rows and columns, from the row and column of ``corner``."""
    bits: Blob

    @staticmethod
    def pack(voxels: NDArray[np.bool_]) -> bytes:
        return zlib.compress(np.packbits(voxels).tobytes(), 1)

    def to_array(self) -> NDArray[np.bool_]:
        """The whole of each slice, indexed by slice, row and column."""
        (top, left), (rows, columns) = self.corner, self.size
        packed = np.frombuffer(zlib.decompress(self.bits), np.uint8)
        voxels = np.zeros((len(self.slices), *self.shape), bool)
        block = voxels[:, top : top + rows, left : left + columns]
        block[:] = np.unpackbits(packed, count=block.size).reshape(block.shape)
        return voxels


class Finding(Frozen):
    """A lesion, as one stack shows it."""

    tracking_uid: str
    kind: Kind
    score: float
    tumor_type: str | None
    side: Side | None
    size_mm: float
    """The longest diameter in any direction."""
    frame_of_reference_uid: str
    center_mm: Triple
    """In the patient's coordinates, which hold only within the frame of reference."""
    place_in_head_mm: Triple | None
    """From the middle of the head, with x across its midline. It holds if the patient is moved."""
    image: SourceImage | None
    slice_index: int
    """The slice that shows most of the lesion, in its stack's order."""
    box: tuple[float, float, float, float]
    """Left, top, right and bottom on that slice, where (0, 0) is the first pixel's outer corner."""
    mask: Mask
    picture: Blob | None
    """A PNG of that slice, upright and outlined. It goes with the images."""

    def summary(self) -> dict[str, Any]:
        """The fields that users get as JSON."""
        place = ("sop_instance_uid", "frame", "series_uid", "series_number", "instance_number")
        own = {"slice_index", "box", "side", "size_mm", "score", "tracking_uid"}
        return {name: getattr(self.image, name, None) for name in place} | self.model_dump(mode="json", include=own)


class Assessment(Frozen):
    """The result for one stack, or for images that were skipped."""

    used: bool = False
    reason: str | None = None
    """Why it was skipped, or what a reader should know about a stack that was used."""
    precludes_negative: bool = False
    """It may be a structural series of the head, and was not fully assessed."""
    out_of_scope: bool = False
    """It is surely no MR of a head."""
    is_image: bool = True
    frame_of_reference_uid: str = ""
    center_mm: Triple | None = None
    """The center of the brain, or of a stack in which none was recognized."""
    slice_digests: frozenset[int] = frozenset()
    """Equal in two exports of the same slices."""
    brain_probability: float = 1.0
    sequence: str | None = None
    covers_brain: bool = False
    score: float = 0.0
    findings: tuple[Finding, ...] = ()
    known_types: int = len(TUMOR_TYPES)
    """How many types the classifier chose from."""
    found_from_mm: float | None = None
    """The measured diameter below which the model often misses a tumor."""

    @property
    def is_lost(self) -> bool:
        return (self.reason or "").startswith(LOST)


class Patient(Frozen):
    """Whose an image is. All values are digests, salted with the study's UID. None is unknown."""

    id: str
    name: str
    """Of the id and the name, less case and punctuation."""
    name_parts: frozenset[str] | None = None
    birth_date: str | None = None
    has_real_birth_date: bool = False
    """Not the first of January, which stands in for unknown dates."""
    sex: str | None = None

    def is_filed_as(self, other: Self) -> bool:
        """Whether a report for the one is right for the other."""
        return self.name == other.name and not self._contradicts(other)

    def may_be(self, other: Self) -> bool:
        """Whether both can be one person. An id alone does not prove that, as it may be a placeholder."""
        if self.id != other.id or self._contradicts(other):
            return False
        if self.name == other.name or (self.has_real_birth_date and other.has_real_birth_date):
            return True
        if self.name_parts is None or other.name_parts is None:
            return False
        return self.name_parts <= other.name_parts or other.name_parts <= self.name_parts

    def _contradicts(self, other: Self) -> bool:
        pairs = ((self.birth_date, other.birth_date), (self.sex, other.sex))
        return any(ours and theirs and ours != theirs for ours, theirs in pairs)


class SeriesHeader(Frozen):
    """What the headers of a series say. A NIfTI or NRRD file has the defaults."""

    uid: str
    number: int | None = None
    description: str = ""
    is_mr: bool = True
    claims_head: bool = False
    patient: Patient | None = None
    """That of the image which came last."""
    patients: tuple[Patient, ...] = ()
    age_years: float | None = None
    file_index: int = 0
    """Which of the series' files these values are from."""


class SeriesResult(Frozen):
    keys: frozenset[str]
    """The series' name in its study. A volume that was spread over several series has the name of each."""
    digest: str
    """Of the files and the bundle: while it holds, so does this result."""
    bundle: Bundle
    header: SeriesHeader
    assessments: tuple[Assessment, ...]
    instances: frozenset[str] = frozenset()
    """A digest of each image's UID and place."""
    sop_instances: frozenset[str] = frozenset()
    """A digest of each image's UID alone."""
    acquisition: str | None = None
    depths: frozenset[int] = frozenset()
    """For a series that may be a part of a volume: what all parts share, and its slices' places in tenths of a mm."""
    quarantined: bool = False
    """The analysis did not survive it."""
    purged: bool = False

    def without_images(self) -> "SeriesResult":
        """What is kept once the images are purged: no picture, and no text from the headers."""
        values = self.model_dump()
        for assessment in values["assessments"]:
            for finding in assessment["findings"]:
                finding["picture"] = None
        values["header"]["description"] = ""
        return SeriesResult.model_validate(values | {"purged": True})


class SeriesUse(Frozen):
    """What became of a series, as a report lists it."""

    uid: str
    number: int | None
    description: str
    sequence: str | None
    used: bool
    reason: str | None


class StudyContext(Frozen):
    """What bears on a study's verdict besides its images."""

    study_uid: str
    min_age_years: float = 0
    missing: tuple[str, ...] = ()
    """Why images that were offered are not among them. Each precludes a negative."""


class Conclusion(Frozen):
    verdict: Verdict
    score: float | None = None
    tumor_type: str | None = None
    reason: str | None = None
    findings: tuple[Finding, ...] = ()
    """The suspected tumors, largest first."""
    other_areas: tuple[Finding, ...] = ()
    """Doubtful areas, and lesions unlike a tumor."""
    out_of_scope: bool = False
    contrast_seen: bool = False
    known_types: int = len(TUMOR_TYPES)
    found_from_mm: float | None = None


class StudyResult(Conclusion):
    study_uid: str
    bundle: Bundle
    digest: str
    """Of all that the result was made from."""
    series: tuple[SeriesUse, ...] = ()
    patient: Patient | None = None
    age_known: bool = True

    @property
    def signature(self) -> str:
        """What a reader acts on. A further report goes only when this changes, and not for a shift in a score."""
        return digest(self.verdict, self.tumor_type, sorted(finding.side or "" for finding in self.findings))

    def summary(self) -> dict[str, Any]:
        """The fields that users get as JSON."""
        return self.model_dump(include={"study_uid", "verdict", "score", "tumor_type", "reason"}) | {
            "findings": [finding.summary() for finding in self.findings],
            "other_areas": [area.summary() for area in self.other_areas],
            "series": [use.model_dump(include={"uid", "used", "reason", "sequence"}) for use in self.series],
            "model": self.bundle.model_dump(),
        }
