"""What a DICOM file's header says, in the same terms for classic and Enhanced MR."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from ..results import SourceImage
from .elements import integer, items, number, numbers, text, values
from .limits import MAX_FRAMES
from .opening import PixelPlace, read_full_header, read_header
from .stored import Stored, describe_stored
from .volume import UnusableImageError

MR_IMAGE_CLASSES = (uid.MRImageStorage, uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
PIXEL_CLASSES = (
    *MR_IMAGE_CLASSES,
    uid.EnhancedMRColorImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
)
"""The classes in which an MR series may come. Workstations export one as Secondary Capture."""
PRIVATE_CLASSES = {
    "1.3.46.670589.11.0.0.12.1": "Philips private MR spectrum",
    "1.3.46.670589.11.0.0.12.2": "Philips private MR series data",
    "1.3.46.670589.11.0.0.12.4": "Philips private MR examcard",
    "1.3.12.2.1107.5.9.1": "Siemens CSA non-image",
}
"""Objects without an image that scanners put among the images of a series."""
OTHER_IMAGING_MODALITIES = frozenset("CT CR DX MG NM PT RF US XA ES OP OPT OCT IO PX SM XC BMD IVUS RTIMAGE".split())
LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
IDENTIFIERS = (
    "StudyInstanceUID",
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "AccessionNumber",
    "StudyID",
)
LOSS = ("LossyImageCompressionRatio", "LossyImageCompressionMethod")
PROTOCOL = ("RepetitionTime", "InversionTime", "ContrastBolusAgent")
UNASSIGNED_GROUPS = ("UnassignedPerFrameConvertedAttributesSequence", "UnassignedSharedConvertedAttributesSequence")
"""Where a Legacy Converted object keeps the elements of the classic images that it was made from."""


@dataclass(frozen=True)
class Frame:
    stored: Stored
    image: SourceImage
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
    frame_of_reference_uid: str = ""
    is_placed: bool = True
    """False if its position is inferred from that of the first frame, so the stack may run the other way."""

    @property
    def has_geometry(self) -> bool:
        return bool(self.position_mm and self.orientation and self.spacing_mm)


@dataclass(frozen=True)
class Instance:
    path: Path
    sop_class_uid: str
    sop_instance_uid: str
    modality: str
    description: str
    body_part: str
    protocol: tuple[str, ...]
    identifiers: tuple[str, ...]
    """Equal in files of one patient and study."""
    frames: tuple[Frame, ...]
    """Empty unless this is a readable MR image."""
    problem: str | None
    """Why the header could not be read."""

    @property
    def is_mr_image(self) -> bool:
        return may_be_mr_image(self.sop_class_uid, self.modality)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for two copies of one image in a series. Some anonymizers give every slice the same UID, or none."""
        if not self.frames:
            return (self.sop_instance_uid or self.path.name,)
        first = self.frames[0]
        place = tuple(round(value, 1) + 0.0 for value in (*(first.position_mm or ()), *(first.orientation or ())))
        return self.sop_instance_uid, place, first.repeat_keys[:2]


def series_key(header: Dataset) -> str:
    """What groups the files of a study into series, even where the Series Instance UID is empty."""
    return text(header, "SeriesInstanceUID") or f"{text(header, 'SeriesNumber')} {text(header, 'SeriesDescription')}"


def may_be_mr_image(sop_class_uid: str, modality: str) -> bool:
    """An MR class, or a capture that names no other modality."""
    return sop_class_uid in MR_IMAGE_CLASSES or (
        sop_class_uid in PIXEL_CLASSES and modality not in OTHER_IMAGING_MODALITIES
    )


def defined_terms(*found: object) -> frozenset[str]:
    """Scanners write the same term with a space or with an underscore."""
    return frozenset("_".join(str(term).upper().split()) for term in found)


def read_instance(path: Path) -> Instance:
    """Read a file's header. One that is broken gives an instance with a ``problem``."""
    frames: tuple[Frame, ...] = ()
    problem = None
    try:
        dataset, place = read_full_header(path)
        if may_be_mr_image(sop_class(dataset), text(dataset, "Modality").upper()):
            frames = describe_frames(path, dataset, place)
    except OSError as error:
        if error.errno:  # a fault of the disk, not of the file
            raise
        dataset, problem = read_header(path), "a file's header is broken"
    except Exception as error:  # pydicom has no one type for a broken file
        dataset = read_header(path)
        problem = str(error) if isinstance(error, UnusableImageError) else "a file's header is broken"
    return Instance(
        path=path,
        sop_class_uid=sop_class(dataset),
        sop_instance_uid=_sop_instance(dataset),
        modality=text(dataset, "Modality").upper(),
        description=text(dataset, "SeriesDescription"),
        body_part=text(dataset, "BodyPartExamined").upper(),
        protocol=tuple(text(dataset, keyword) for keyword in PROTOCOL),
        identifiers=tuple(text(dataset, keyword) for keyword in IDENTIFIERS),
        frames=frames,
        problem=problem,
    )


def sop_class(dataset: Dataset) -> str:
    """From the data set, or else from the file meta information."""
    return text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")


def _sop_instance(dataset: Dataset) -> str:
    return text(dataset, "SOPInstanceUID") or text(dataset.file_meta, "MediaStorageSOPInstanceUID")


def describe_frames(path: Path, dataset: Dataset, place: PixelPlace | None) -> tuple[Frame, ...]:
    """Each frame's geometry and kind, and where its pixels lie."""
    count = int(number(dataset, "NumberOfFrames") or 1)
    if not 1 <= count <= MAX_FRAMES:
        raise UnusableImageError(f"a file's number of frames is outside 1 to {MAX_FRAMES:,}")
    shape = (int(number(dataset, "Rows") or 0), int(number(dataset, "Columns") or 0))
    if not all(shape) or place is None:
        raise UnusableImageError("a file is cut short or broken before its pixels")
    shared = items(dataset, "SharedFunctionalGroupsSequence")[:1]
    per_frame = items(dataset, "PerFrameFunctionalGroupsSequence")
    stored = describe_stored(path, dataset, place, count)
    has_numbers = count > 1 or sop_class(dataset) not in (uid.MRImageStorage, uid.SecondaryCaptureImageStorage)
    is_lossy = text(dataset, "LossyImageCompression") == "01" or place.syntax in LOSSY_SYNTAXES
    source = {
        "series_uid": text(dataset, "SeriesInstanceUID"),
        "sop_class_uid": sop_class(dataset),
        "sop_instance_uid": _sop_instance(dataset),
        "series_number": integer(dataset, "SeriesNumber"),
        "instance_number": integer(dataset, "InstanceNumber"),
        "lossy_compression": tuple(text(dataset, keyword) for keyword in LOSS) if is_lossy else None,
    }
    images = (SourceImage(**source, frame=index + 1 if has_numbers else None) for index in range(count))  # type: ignore[arg-type]
    frames = tuple(
        _frame(stored, dataset, [*per_frame[index : index + 1], *shared], image, shape)
        for index, image in enumerate(images)
    )
    return _spread_along_normal(frames, dataset) if count > 1 and not per_frame else frames


def _spread_along_normal(frames: tuple[Frame, ...], dataset: Dataset) -> tuple[Frame, ...]:
    """A classic object with many frames states one position. Unless they are times, the frames follow at even steps."""
    first = frames[0]
    step_mm = number(dataset, "SpacingBetweenSlices") or number(dataset, "SliceThickness")
    is_cine = "FrameTime" in dataset or "FrameTimeVector" in dataset
    if is_cine or not first.position_mm or not first.orientation:
        return frames
    if not step_mm:
        raise UnusableImageError("an image has many frames, and no distance between them")
    normal = np.cross(first.orientation[:3], first.orientation[3:])
    return tuple(
        replace(frame, position_mm=tuple((first.position_mm + index * step_mm * normal).tolist()), is_placed=False)
        for index, frame in enumerate(frames)
    )


def _frame(
    stored: Stored, dataset: Dataset, groups: list[Dataset], image: SourceImage, shape: tuple[int, int]
) -> Frame:
    def macro(keyword: str) -> Dataset:
        """A functional group of PS3.3 C.7.6.16. Classic images hold the same elements at the top level."""
        return next((item for group in groups for item in items(group, keyword)), dataset)

    classic = [*(item for keyword in UNASSIGNED_GROUPS for group in groups for item in items(group, keyword)), dataset]

    def classic_number(keyword: str) -> float:
        return next(filter(None, (number(source, keyword) for source in classic)), 0.0)

    measures, content = macro("PixelMeasuresSequence"), macro("FrameContentSequence")
    rescale, kind = macro("PixelValueTransformationSequence"), macro("MRImageFrameTypeSequence")
    terms = defined_terms(
        *(values(kind, "FrameType") or values(dataset, "ImageType")),
        *values(kind, "ComplexImageComponent"),
        *values(kind, "AcquisitionContrast"),
        *(term for source in classic for term in values(source, "ScanningSequence")),
        *(term for source in classic[:-1] for term in values(source, "ImageType")),
        *values(dataset, "PhotometricInterpretation"),
        *(["EP"] if text(dataset, "EchoPlanarPulseSequence") == "YES" else []),
    )
    between_mm = number(measures, "SpacingBetweenSlices") or number(dataset, "SpacingBetweenSlices")
    return Frame(
        stored=stored,
        image=image,
        shape=shape,
        position_mm=numbers(macro("PlanePositionSequence"), "ImagePositionPatient", 3),
        orientation=numbers(macro("PlaneOrientationSequence"), "ImageOrientationPatient", 6),
        spacing_mm=numbers(measures, "PixelSpacing", 2),
        declared_spacing_mm=max(abs(between_mm or 0), number(measures, "SliceThickness") or 0) or None,
        rescale=(number(rescale, "RescaleSlope") or 1.0, number(rescale, "RescaleIntercept") or 0.0),
        terms=terms,
        repeat_keys=(
            number(macro("MREchoSequence"), "EffectiveEchoTime") or classic_number("EchoTime"),
            number(content, "TemporalPositionIndex") or classic_number("TemporalPositionIdentifier"),
            number(content, "FrameAcquisitionNumber") or classic_number("AcquisitionNumber"),
        ),
        frame_of_reference_uid=text(dataset, "FrameOfReferenceUID"),
    )
