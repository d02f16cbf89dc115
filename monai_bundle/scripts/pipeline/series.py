"""From the files of one series to its result."""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial

from ..digests import digest
from ..results import Assessment, Bundle, SeriesResult
from ..volumes.background import restore_background
from ..volumes.exclusions import MIN_SLICES, Hints, read_hints
from ..volumes.files import is_volume_file
from ..volumes.instances import Instance
from ..volumes.series import build_file_volume, build_volumes, current_instances
from ..volumes.stacks import depths_mm, same_grid
from ..volumes.volume import Skipped, Volume
from .files import SeriesFiles, describe_series, sop_digest

Assess = Callable[[Volume], Assessment]
PLAINLY_BRAIN = 0.85
"""How sure the pixels must be of a structural brain where the header's free text says that it is something else."""


def examine_series(files: SeriesFiles, assess: Assess, bundle: Bundle) -> SeriesResult:
    """Read a series' DICOM files, or one NIfTI or NRRD file, and assess each of its stacks."""
    if is_volume_file(files.paths[0]):
        instances, volumes = [], iter([build_file_volume(files.paths[0])])
    else:
        instances = current_instances(files.paths)
        volumes = build_volumes(instances)
    images = [instance for instance in instances if instance.frames] or instances
    hints = read_hints(images[-1]) if images else Hints()
    assessments = tuple(map(partial(assess_volume, assess=assess, hints=hints), volumes))
    one_of_each_patient = {instance.identifiers: instance.path for instance in images}
    is_whole = any(assessment.covers_brain for assessment in assessments)
    acquisition, depths = (None, frozenset[int]()) if is_whole else _part_of_volume(instances)
    return SeriesResult(
        keys=files.keys,
        digest=files.result_digest(bundle),
        bundle=bundle,
        header=describe_series(
            files,
            [*one_of_each_patient.values(), *(image.path for image in images[-1:])],
            was_used=any(assessment.used for assessment in assessments),
        ),
        assessments=assessments,
        instances=frozenset(digest(instance.key)[:12] for instance in images),
        sop_instances=frozenset(sop_digest(instance.sop_instance_uid) for instance in instances),
        acquisition=acquisition,
        depths=depths,
    )


def assess_volume(volume: Volume | Skipped, assess: Assess, hints: Hints | None = None) -> Assessment:
    """The pixels decide. What the header's free text hints at counts only where they show no structural brain."""
    hints = hints or Hints()
    if isinstance(volume, Skipped):
        return Assessment.model_validate(asdict(volume) | _by_body_part(hints))
    origin = {"frame_of_reference_uid": volume.frame_of_reference_uid, "slice_digests": _slice_digests(volume)}
    if len(volume.pixels) < MIN_SLICES:
        values = _too_short(volume, assess, hints)
    else:
        values = _weigh_hints(assess(restore_background(volume)), hints)
    return Assessment.model_validate(values | origin)


def _too_short(volume: Volume, assess: Assess, hints: Hints) -> dict[str, object]:
    if hints.kind and not assess(restore_background(volume)).findings:
        return {"reason": hints.kind} | _by_body_part(hints)
    reason = f"too few slices: {len(volume.pixels)}, and {MIN_SLICES} are needed"
    return {"reason": reason, "precludes_negative": True, "center_mm": volume.center_mm} | _by_body_part(hints)


def _weigh_hints(assessment: Assessment, hints: Hints) -> dict[str, object]:
    if assessment.used and (assessment.brain_probability >= PLAINLY_BRAIN or not (hints.kind or hints.body_part)):
        return dict(assessment)
    if assessment.used:
        doubt = {"reason": "not clearly a structural brain", "center_mm": assessment.center_mm}
        return doubt | {"precludes_negative": True} | _by_body_part(hints)
    pixels_agree = not assessment.is_lost and bool(hints.kind or (hints.body_part and assessment.out_of_scope))
    agreed = {"reason": hints.kind or assessment.reason, "precludes_negative": False} if pixels_agree else {}
    return dict(assessment) | agreed | _by_body_part(hints)


def _by_body_part(hints: Hints) -> dict[str, object]:
    if not hints.body_part:
        return {}
    return {"reason": f"not a brain: the body part is {hints.body_part}", "out_of_scope": True}


def _slice_digests(volume: Volume) -> frozenset[int]:
    places = volume.positions_mm.round(1) + 0.0  # the sum turns -0.0 into 0.0
    return frozenset(
        zlib.crc32(pixels[::3, ::3].tobytes(), zlib.crc32(place.tobytes()))
        for pixels, place in zip(volume.pixels, places, strict=True)
    )


def _part_of_volume(instances: Sequence[Instance]) -> tuple[str | None, frozenset[int]]:
    """Some exports spread a volume over several series. Its parts agree in all but their slices' places."""
    frames = [frame for instance in instances for frame in instance.frames]
    if not frames or not all(frame.has_geometry and same_grid(frames[0], frame) for frame in frames):
        return None, frozenset()
    first = frames[0]
    instance = next(instance for instance in instances if instance.frames)
    unnumbered = re.sub(r"[\s_#:(-]+\d+\)?$", "", instance.description)
    grid = [round(value, 2) + 0.0 for value in (*(first.orientation or ()), *(first.spacing_mm or ()))]
    shared = (unnumbered, instance.protocol, first.frame_of_reference_uid, sorted(first.terms), first.shape, grid)
    return digest(shared, first.repeat_keys[0]), frozenset(round(10 * depth) for depth in depths_mm(frames).tolist())
