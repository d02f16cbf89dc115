"""Examining one series. Decoding and inference happen here, so this runs in the child process."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from monai_bundle.scripts.volumes.elements import number, text
from monai_bundle.scripts.volumes.files import is_volume_file
from monai_bundle.scripts.volumes.instances import MR_IMAGE_CLASSES
from monai_bundle.scripts.volumes.opening import read_front
from monai_bundle.scripts.volumes.series import build_file_volume, build_volumes, current_instances
from monai_bundle.scripts.volumes.volume import Skipped, Volume, lost

from ..digests import derived_uid, digest
from ..select.identity import age_years, identity_digest, patient_digest
from .bundle import Analyzer
from .picture import draw_slice
from .results import Candidate, Grid, Model, SeriesResult, Stack

MAX_PICTURES = 5


@dataclass(frozen=True)
class SeriesFiles:
    key: str
    paths: tuple[Path, ...]
    """In the order of arrival."""
    content_digest: str


def result_digest(files: SeriesFiles, model: Model) -> str:
    return digest(files.content_digest, model.digest)


def examine(analyzer: Analyzer, files: SeriesFiles, model: Model) -> SeriesResult:
    if is_volume_file(files.paths[0]):
        stacks = (_stack(analyzer, build_file_volume(files.paths[0])),)
        return _describe(files, model, ()).model_copy(update={"stacks": stacks})
    instances = current_instances(files.paths)
    images = [instance for instance in instances if instance.frames] or instances
    one_of_each = {instance.identifiers: instance.path for instance in images}
    return _describe(files, model, [*one_of_each.values(), images[-1].path]).model_copy(
        update={
            "instances": frozenset(digest(instance.key)[:12] for instance in images),
            "stacks": tuple(_stack(analyzer, volume) for volume in build_volumes(instances)),
        }
    )


def set_aside(files: SeriesFiles, model: Model, problem: str) -> SeriesResult:
    """The result for a series that the child process did not survive. It reads only the front of one file."""
    described = _describe(files, model, () if is_volume_file(files.paths[0]) else files.paths[-1:])
    return described.model_copy(update={"stacks": (Stack(assessment=asdict(lost(problem))),), "set_aside": True})


def _describe(files: SeriesFiles, model: Model, dicom_paths: Sequence[Path]) -> SeriesResult:
    result = SeriesResult(key=files.key, digest=result_digest(files, model), model=model, uid=derived_uid(files.key))
    if not dicom_paths:
        return result
    latest = read_front(dicom_paths[-1])
    sop_class_uid = text(latest, "SOPClassUID") or text(latest.file_meta, "MediaStorageSOPClassUID")
    series_number = number(latest, "SeriesNumber")
    return result.model_copy(
        update={
            "uid": text(latest, "SeriesInstanceUID") or result.uid,
            "number": None if series_number is None else int(series_number),
            "description": text(latest, "SeriesDescription")[:64],
            "sop_class_uid": sop_class_uid,
            "frame_of_reference_uid": text(latest, "FrameOfReferenceUID"),
            "is_mr": sop_class_uid in MR_IMAGE_CLASSES,
            "claims_head": text(latest, "BodyPartExamined").upper() in ("BRAIN", "HEAD"),
            "patients": frozenset(patient_digest(read_front(path)) for path in dicom_paths),
            "identity": identity_digest(latest),
            "age_years": age_years(latest),
            "latest_file": str(dicom_paths[-1].name),
            "arrived_ns": dicom_paths[-1].stat().st_mtime_ns,
        }
    )


def _stack(analyzer: Analyzer, volume: Volume | Skipped) -> Stack:
    if isinstance(volume, Skipped):
        return Stack(assessment=asdict(volume))
    assessment = analyzer.assess(vars(volume))
    candidates = dict(enumerate(map(Candidate.model_validate, assessment["candidates"])))
    suspected = sorted(
        (i for i in candidates if candidates[i].status == "suspected"), key=lambda i: -candidates[i].size_mm
    )
    if not suspected:
        return Stack(assessment=assessment)
    grid = Grid(
        shape=volume.pixels.shape[1:],
        spacing_mm=volume.spacing_mm,
        slice_spacing_mm=volume.axes[volume.normal_axis].spacing_mm,
        orientation=(*volume.row_direction, *volume.column_direction),
        positions_mm=volume.positions_mm.tolist(),
    )
    pictures = {index: draw_slice(volume, candidates[index].outlines[0]) for index in suspected[:MAX_PICTURES]}
    return Stack(assessment=assessment, grid=grid, pictures=pictures)
