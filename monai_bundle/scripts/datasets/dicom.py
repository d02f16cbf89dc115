"""The series that can be trained on among DICOM files, and the segmentations that point at them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from ..errors import InputError
from ..volumes.elements import items, text
from ..volumes.exclusions import MIN_SLICES, Hints, exclude_frame, exclude_instance, read_hints
from ..volumes.gathering import gather
from ..volumes.instances import read_instance
from ..volumes.opening import read_full_header, read_header


@dataclass(frozen=True)
class DicomSeries:
    key: str
    files: tuple[Path, ...]
    header: Dataset
    segmentations: dict[Path, Dataset]
    """The header of each SEG that was drawn on this series."""


def find_series(files: Iterable[Path], with_segmentations: bool = True) -> Iterator[DicomSeries]:
    """Localizers, diffusion and the like are left out. A broken series stays, so that reading it names the fault."""
    for study in gather(files).studies.values():
        headers = {key: read_header(paths[-1]) for key, paths in study.items()}
        images = {key: header for key, header in headers.items() if text(header, "Modality") != "SEG"}
        drawn: dict[str, dict[Path, Dataset]] = defaultdict(dict)
        for path in (path for key in study if with_segmentations and key not in images for path in study[key]):
            header = _read_segmentation_header(path)
            if not (keys := _drawn_on(header, images)):
                raise InputError(f"{path} was drawn on no series that is here. Add that series, or remove the file.")
            for key in keys:
                drawn[key][path] = header
        for key, header in images.items():
            if _is_structural(study[key]):
                yield DicomSeries(key, tuple(study[key]), header, drawn[key])


def _drawn_on(segmentation: Dataset, images: Mapping[str, Dataset]) -> set[str]:
    """The series that it refers to or, if none of those is here, the ones that it is aligned with."""
    named = {text(series, "SeriesInstanceUID") for series in items(segmentation, "ReferencedSeriesSequence")}
    space = text(segmentation, "FrameOfReferenceUID")
    aligned = {key for key, header in images.items() if space and text(header, "FrameOfReferenceUID") == space}
    return named & images.keys() or aligned


def _read_segmentation_header(path: Path) -> Dataset:
    try:
        return read_full_header(path)[0]
    except Exception:  # pydicom has no one type for a broken file
        raise InputError(f"The segmentation {path} is broken. Export it again, or remove it.") from None


def _is_structural(paths: Iterable[Path]) -> bool:
    frames = 0
    for instance in map(read_instance, paths):
        if instance.is_mr_image and instance.problem:
            return True
        if read_hints(instance) != Hints():
            return False
        frames += 0 if exclude_instance(instance) else sum(not exclude_frame(frame) for frame in instance.frames)
        if frames >= MIN_SLICES:
            return True
    return False
