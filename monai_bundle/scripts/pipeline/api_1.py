"""Bundles with ``analyzer_api`` 1, and the results that they gave. These assess one volume at a time, and outline
lesions as polygons."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ..labels import TUMOR_TYPES
from ..results import Assessment, Bundle, Finding, Kind, Patient, SeriesHeader, SeriesResult, SourceImage
from ..volumes.volume import Volume, regular_volume
from .analyzer import PlainAnalyzer, StudyAnalyzer
from .findings import Lesion, build_finding

KINDS: dict[str, Kind] = {"suspected": "suspected", "doubtful": "doubtful", "vetoed": "unlike_tumor"}
VOLUME_FIELDS = ("pixels", "positions_mm", "row_direction", "column_direction", "spacing_mm", "declared_spacing_mm")


def wrap_analyzer(old: Any, bundle: Bundle, device: str) -> PlainAnalyzer:
    """Today's pipeline around such a bundle's ``plain_analyzer``."""

    def assess(volume: Volume) -> Assessment:
        unnamed = (None,) * len(volume.pixels)
        values = {name: getattr(volume, name) for name in VOLUME_FIELDS}
        return _assessment(old.assess(values | {"sop_instance_uids": unnamed, "frames": unnamed}), volume)

    def try_networks() -> str:
        assess(regular_volume(np.random.default_rng(0).random((2, 128, 128)), (5, 2, 2)))
        return device

    return PlainAnalyzer(StudyAnalyzer(assess, bundle), try_networks)


def read_stored_series(stored: Mapping[str, Any]) -> SeriesResult:
    """A series' result as data directories of format 1 hold it. It has no pictures."""
    patients = tuple(Patient(id=one, name=stored["identity"]) for one in stored["patients"])
    named = ("uid", "number", "description", "is_mr", "claims_head", "age_years")
    return SeriesResult(
        keys=frozenset([stored["key"]]),
        digest=stored["digest"],
        bundle=stored["model"],
        header=SeriesHeader(
            **{name: stored[name] for name in named}, patient=next(iter(patients), None), patients=patients
        ),
        assessments=tuple(
            _assessment(stack["assessment"], _stored_volume(stored, stack), stored.get("frame_of_reference_uid", ""))
            for stack in stored["stacks"]
        ),
        instances=stored["instances"],
        quarantined=stored["set_aside"],
    ).without_images()


def _assessment(old: Mapping[str, Any], volume: Volume | None, frame_of_reference_uid: str = "") -> Assessment:
    candidates = old.get("candidates", ())
    same = ("used", "reason", "out_of_scope", "center_mm", "sequence", "covers_brain", "score")
    return Assessment(
        **{name: old[name] for name in same if name in old},
        # Format 1 kept no grid for a stack that had only doubtful areas, so these cannot become findings.
        precludes_negative=old.get("bars_negative", False) or (bool(candidates) and volume is None),
        frame_of_reference_uid=frame_of_reference_uid,
        findings=tuple(_finding(candidate, volume) for candidate in candidates) if volume else (),
        known_types=old.get("known_types", len(TUMOR_TYPES)),
    )


def _finding(candidate: Mapping[str, Any], volume: Volume) -> Finding:
    outlines = {outline["slice_index"]: outline["contours"] for outline in candidate["outlines"]}
    indices = range(min(outlines), max(outlines) + 1)
    voxels = np.stack([_filled(outlines.get(index, ()), volume.pixels.shape[1:]) for index in indices])
    side = candidate["side"] if volume.has_orientation else None
    finding = build_finding(
        volume,
        Lesion(voxels, (indices[0], 0, 0), key_slice=candidate["outlines"][0]["slice_index"] - indices[0]),
        KINDS[candidate["status"]],
        candidate["score"],
        candidate["tumor_type"],
        side,
        place_in_head_mm=None,
    )
    return Finding.model_validate({**dict(finding), "size_mm": candidate["size_mm"], "box": candidate["box"]})


def _filled(contours: Sequence[Sequence[Sequence[float]]], shape: tuple[int, ...]) -> np.ndarray:
    """A contour within another is a hole."""
    filled = np.zeros(shape, bool)
    for contour in contours:
        layer = Image.new("1", (shape[1], shape[0]))
        ImageDraw.Draw(layer).polygon([tuple(point) for point in (*contour, contour[0])], fill=1)
        filled ^= np.asarray(layer)
    return filled


def _stored_volume(series: Mapping[str, Any], stack: Mapping[str, Any]) -> Volume | None:
    """The stack's grid, with blank pixels."""
    if not (grid := stack["grid"]):
        return None
    images = {
        outline["slice_index"]: SourceImage(
            series_uid=series["uid"],
            series_number=series["number"],
            sop_class_uid=series["sop_class_uid"],
            sop_instance_uid=outline["sop_instance_uid"] or "",
            frame=outline["frame"],
        )
        for candidate in stack["assessment"]["candidates"]
        for outline in candidate["outlines"]
    }
    count = len(grid["positions_mm"])
    return Volume(
        pixels=np.broadcast_to(np.float32(0), (count, *grid["shape"])),
        positions_mm=np.array(grid["positions_mm"]),
        row_direction=np.array(grid["orientation"][:3]),
        column_direction=np.array(grid["orientation"][3:]),
        spacing_mm=tuple(grid["spacing_mm"]),
        images=tuple(images.get(index) for index in range(count)),
        frame_of_reference_uid=series.get("frame_of_reference_uid", ""),
    )
