"""The series that can be trained on among DICOM files, and the segmentations that point at them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from ..errors import InputError
from ..volumes.elements import items, text
from ..volumes.exclusions import MIN_SLICES, exclude_frame, exclude_instance
from ..volumes.gathering import gather
from ..volumes.instances import read_instance
from ..volumes.opening import read_front, read_header


@dataclass(frozen=True)
class DicomSeries:
    key: str
    files: tuple[Path, ...]
    front: Dataset
    segmentations: dict[Path, Dataset]
    """The header of each SEG that was drawn on this series."""


def find_series(files: Iterable[Path]) -> Iterator[DicomSeries]:
    """Localizers, diffusion and the like are left out. A broken series stays, so that reading it names the fault."""
    for study in gather(files).studies.values():
        fronts = {key: read_front(paths[-1]) for key, paths in study.items()}
        drawn: dict[str, dict[Path, Dataset]] = defaultdict(dict)
        for path in (path for key, paths in study.items() for path in paths if text(fronts[key], "Modality") == "SEG"):
            header = _read_segmentation_header(path)
            keys = study.keys() & (text(one, "SeriesInstanceUID") for one in items(header, "ReferencedSeriesSequence"))
            if not keys and (space := text(header, "FrameOfReferenceUID")):  # the series that it is aligned with
                keys = {key for key, front in fronts.items() if text(front, "FrameOfReferenceUID") == space}
            if not any(text(fronts[key], "Modality") != "SEG" for key in keys):
                raise InputError(
                    f"The segmentation {path} was drawn on no series that is here. Add that, or remove it."
                )
            for key in keys:
                drawn[key][path] = header
        for key, paths in study.items():
            if _is_structural(paths):
                yield DicomSeries(key, tuple(paths), fronts[key], drawn[key])


def _read_segmentation_header(path: Path) -> Dataset:
    try:
        return read_header(path)[0]
    except Exception:  # pydicom has no one type for a broken file
        raise InputError(f"The segmentation {path} is broken. Export it again, or remove it.") from None


def _is_structural(paths: Iterable[Path]) -> bool:
    frames = 0
    for instance in map(read_instance, paths):
        if instance.is_mr_image and instance.problem:
            return True
        frames += 0 if exclude_instance(instance) else sum(not exclude_frame(frame) for frame in instance.frames)
        if frames >= MIN_SLICES:
            return True
    return False
