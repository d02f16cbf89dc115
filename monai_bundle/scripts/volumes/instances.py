"""What a DICOM file's header says, in the same terms for classic and Enhanced MR."""

from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, uid

from .elements import items, number, numbers, text, values
from .limits import MAX_FRAMES
from .opening import PixelPlace, read_front, read_header
from .stored import Stored, describe_stored
from .volume import UnusableImageError

MR_IMAGE_CLASSES = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
IDENTIFIERS = ("StudyInstanceUID", "PatientID", "PatientName", "StudyDate", "AccessionNumber", "StudyID")


@dataclass(frozen=True)
class Frame:
    stored: Stored
    sop_instance_uid: str
    number: int | None
    """From 1, or None in a single-frame image."""
    shape: tuple[int, int]
    position_mm: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    spacing_mm: tuple[float, ...] | None
    declared_spacing_mm: float | None
    rescale: tuple[float, float]
    terms: frozenset[str]
    """The defined terms that say what kind of image this is: Image Type, Scanning Sequence and the like."""
    repeat_keys: tuple[float, float, float]
    """Echo, time point and acquisition: what may tell apart frames at one position."""
    instance_number: float


@dataclass(frozen=True)
class Instance:
    path: Path
    sop_class_uid: str
    sop_instance_uid: str
    modality: str
    description: str
    body_part: str
    identifiers: tuple[str, ...]
    """Equal in files of one patient and study."""
    frames: tuple[Frame, ...]
    """Empty unless this is a readable MR image."""
    problem: str | None
    """Why the header could not be read."""

    @property
    def is_mr_image(self) -> bool:
        return self.sop_class_uid in MR_IMAGE_CLASSES

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for two copies of one image in a series. Some anonymizers give every slice the same UID, or none."""
        if not self.frames:
            return (self.sop_instance_uid or self.path.name,)
        first = self.frames[0]
        place = tuple(round(value, 1) + 0.0 for value in (*(first.position_mm or ()), *(first.orientation or ())))
        return self.sop_instance_uid, place, first.repeat_keys[:2]


def series_key(front: Dataset) -> str:
    """What groups the files of a study into series, even where the Series Instance UID is empty."""
    return text(front, "SeriesInstanceUID") or f"{text(front, 'SeriesNumber')} {text(front, 'SeriesDescription')}"


def read_instance(path: Path) -> Instance:
    frames: tuple[Frame, ...] = ()
    problem = None
    try:
        dataset, place = read_header(path)
        if _sop_class(dataset) in MR_IMAGE_CLASSES:
            frames = describe_frames(path, dataset, place)
    except OSError as error:
        if error.errno:  # a fault of the disk, not of the file
            raise
        dataset, problem = read_front(path), "a file's header is broken"
    except Exception as error:  # pydicom has no one type for a broken file
        dataset = read_front(path)
        problem = str(error) if isinstance(error, UnusableImageError) else "a file's header is broken"
    return Instance(
        path=path,
        sop_class_uid=_sop_class(dataset),
        sop_instance_uid=_sop_instance(dataset),
        modality=text(dataset, "Modality").upper(),
        description=text(dataset, "SeriesDescription"),
        body_part=text(dataset, "BodyPartExamined").upper(),
        identifiers=tuple(text(dataset, keyword) for keyword in IDENTIFIERS),
        frames=frames,
        problem=problem,
    )


def _sop_class(dataset: Dataset) -> str:
    return text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")


def _sop_instance(dataset: Dataset) -> str:
    return text(dataset, "SOPInstanceUID") or text(dataset.file_meta, "MediaStorageSOPInstanceUID")


def describe_frames(path: Path, dataset: Dataset, place: PixelPlace | None) -> tuple[Frame, ...]:
    count = int(number(dataset, "NumberOfFrames") or 1)
    if not 1 <= count <= MAX_FRAMES:
        raise UnusableImageError(f"a file's number of frames is outside 1 to {MAX_FRAMES:,}")
    shape = (int(number(dataset, "Rows") or 0), int(number(dataset, "Columns") or 0))
    if not all(shape) or place is None:
        raise UnusableImageError("a file is cut short or broken before its pixels")
    shared = items(dataset, "SharedFunctionalGroupsSequence")[:1]
    per_frame = items(dataset, "PerFrameFunctionalGroupsSequence")
    multi_frame = count > 1 or _sop_class(dataset) != uid.MRImageStorage
    stored = describe_stored(path, dataset, place, count)
    return tuple(
        _frame(stored, dataset, [*per_frame[index : index + 1], *shared], index + 1 if multi_frame else None, shape)
        for index in range(count)
    )


def _frame(stored: Stored, dataset: Dataset, groups: list[Dataset], frame: int | None, shape: tuple[int, int]) -> Frame:
    def macro(keyword: str) -> Dataset:
        """A functional group of PS3.3 C.7.6.16. Classic images hold the same elements at the top level."""
        return next((item for group in groups for item in items(group, keyword)), dataset)

    measures, content = macro("PixelMeasuresSequence"), macro("FrameContentSequence")
    rescale, kind = macro("PixelValueTransformationSequence"), macro("MRImageFrameTypeSequence")
    terms = {
        *(values(kind, "FrameType") or values(dataset, "ImageType")),
        *values(kind, "ComplexImageComponent"),
        *values(kind, "AcquisitionContrast"),
        *values(dataset, "ScanningSequence"),
        *values(dataset, "PhotometricInterpretation"),
        *(["EP"] if text(dataset, "EchoPlanarPulseSequence") == "YES" else []),
    }
    between_mm = number(measures, "SpacingBetweenSlices") or number(dataset, "SpacingBetweenSlices")
    return Frame(
        stored=stored,
        sop_instance_uid=_sop_instance(dataset),
        number=frame,
        shape=shape,
        position_mm=numbers(macro("PlanePositionSequence"), "ImagePositionPatient", 3),
        orientation=numbers(macro("PlaneOrientationSequence"), "ImageOrientationPatient", 6),
        spacing_mm=numbers(measures, "PixelSpacing", 2),
        declared_spacing_mm=max(abs(between_mm or 0), number(measures, "SliceThickness") or 0) or None,
        rescale=(number(rescale, "RescaleSlope") or 1.0, number(rescale, "RescaleIntercept") or 0.0),
        terms=frozenset(str(term).strip().upper() for term in terms),
        repeat_keys=(
            number(macro("MREchoSequence"), "EffectiveEchoTime") or number(dataset, "EchoTime") or 0.0,
            number(content, "TemporalPositionIndex") or number(dataset, "TemporalPositionIdentifier") or 0.0,
            number(content, "FrameAcquisitionNumber") or number(dataset, "AcquisitionNumber") or 0.0,
        ),
        instance_number=number(dataset, "InstanceNumber") or 0.0,
    )
