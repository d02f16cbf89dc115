"""Masks from pictures, NIfTI, NRRD and DICOM SEG, laid on the grid of their image."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset

from ..volumes.elements import items, number, text
from ..volumes.files import is_picture, is_volume_file, read_image_file
from ..volumes.instances import describe_frames
from ..volumes.limits import check_geometry
from ..volumes.opening import read_header
from ..volumes.volume import UnusableImageError, Volume
from .vocabulary import FURTHER_TYPES, plain

Mask = NDArray[np.bool_]
TUMOR_WORDS = re.compile(
    "|".join(
        [
            r"tumou?r|neoplas|lesion|edema|necro|enhancing|metast|adenoma|\bmass\b|\bgtv|glioma|meningioma",
            *FURTHER_TYPES,
        ]
    )
)
DENYING_WORDS = re.compile(r"\b(no|non|not|without)[ _-]?(tumou?r|neoplas|lesion)|cavity|resect|ai research")
"""The last is how the node labels its own segmentations, which come back among a PACS's exports."""
SAME_PLACE_MM = 0.05


def read_mask(path: Path, image: Volume, segments: Collection[str] = ()) -> Mask:
    if not (is_picture(path) or is_volume_file(path)):
        return _placed(_read_segmentation(path, segments), image)
    mask = read_image_file(path)
    if is_picture(path) or _has_no_geometry(mask):
        if mask.pixels.shape != image.pixels.shape:
            raise UnusableImageError(f"its size is {mask.pixels.shape}, and its image's is {image.pixels.shape}")
        lossy = path.suffix.lower() in (".jpg", ".jpeg")
        return mask.pixels > (mask.pixels.max() / 2 if lossy else 0)
    return _placed(mask, image)


def _has_no_geometry(mask: Volume) -> bool:
    """Scripts often save a mask with a blank header."""
    return mask.spacing_mm == (1, 1) and np.array_equal(np.abs(mask.positions_mm[:2]), [(0, 0, 0), (0, 0, 1)])


def tumor_segments(header: Dataset, wanted: Collection[str] = ()) -> dict[float | None, str]:
    """The number and label of each segment that is ``wanted`` or, if none is named, that calls itself tumor."""
    chosen = {}
    for segment in items(header, "SegmentSequence"):
        label = text(segment, "SegmentLabel")
        kinds = [text(code, "CodeMeaning") for code in items(segment, "SegmentedPropertyTypeCodeSequence")]
        words = " ".join([label, *kinds]).casefold().replace("_", " ")
        if (
            plain(label) in map(plain, wanted)
            if wanted
            else TUMOR_WORDS.search(words) and not DENYING_WORDS.search(words)
        ):
            chosen[number(segment, "SegmentNumber")] = label
    return chosen


def _read_segmentation(path: Path, wanted: Collection[str]) -> Volume:
    """The frames that show tumor. Several may lie at one place."""
    try:
        header, place = read_header(path)
        frames = describe_frames(path, header, place)
        check_geometry((len(frames), *frames[0].shape), frames[0].spacing_mm or (0, 0))
        pixels = pydicom.dcmread(path, force=True).pixel_array.reshape(len(frames), *frames[0].shape)
        shared = items(header, "SharedFunctionalGroupsSequence")
        groups = [[own, *shared] for own in items(header, "PerFrameFunctionalGroupsSequence")]
        row_direction, column_direction = np.reshape(np.array(frames[0].orientation, float), (2, 3))
        positions_mm = np.reshape(np.array([frame.position_mm for frame in frames], float), (-1, 3))
    except Exception as error:  # pydicom has no one type for a broken file
        raise UnusableImageError("not a readable NIfTI, NRRD, picture or DICOM SEG with positions") from error
    if not (chosen := tumor_segments(header, wanted)):
        labels = [text(segment, "SegmentLabel") for segment in items(header, "SegmentSequence")]
        raise UnusableImageError(f"none of its segments {labels} is known to be tumor. Name them under 'segments'")
    if text(header, "SegmentationType") == "LABELMAP":
        tumor = np.isin(pixels, np.array(list(chosen)))
    else:
        shown = np.array([_segment_number(frame_groups) in chosen for frame_groups in groups])
        tumor = (pixels > (number(header, "MaximumFractionalValue") or 0) / 2) & shown[:, None, None]
    assert frames[0].spacing_mm
    unnamed, (between_rows, between_columns) = (None,) * len(frames), frames[0].spacing_mm
    return Volume(
        tumor.astype(np.float32),
        positions_mm,
        row_direction,
        column_direction,
        (between_rows, between_columns),
        unnamed,
        unnamed,
        declared_spacing_mm=frames[0].declared_spacing_mm or 1.0,
    )


def _segment_number(groups: list[Dataset]) -> float | None:
    named = (item for group in groups for item in items(group, "SegmentIdentificationSequence"))
    return next((number(item, "ReferencedSegmentNumber") for item in named), None)


def _placed(mask: Volume, image: Volume) -> Mask:
    """Each voxel of the image takes the value of the mask's voxel that it lies in."""
    filled = mask.pixels > 0
    if filled.shape == image.pixels.shape and np.allclose(_corners_mm(mask), _corners_mm(image), 0, SAME_PLACE_MM):
        return filled
    normal = np.cross(mask.row_direction, mask.column_direction)
    reach_mm = (mask.declared_spacing_mm or mask.axes[mask.normal_axis].spacing_mm) / 2
    to_indices = np.array([mask.column_direction / mask.spacing_mm[0], mask.row_direction / mask.spacing_mm[1]]).T
    in_plane_mm = np.moveaxis(np.indices(image.pixels.shape[1:]), 0, -1) @ image.pixel_steps_mm
    heights_mm, placed = in_plane_mm @ normal, np.zeros(image.pixels.shape, bool)
    for section, position_mm in zip(filled, mask.positions_mm, strict=True):
        offsets_mm = image.positions_mm - position_mm
        depths_mm = offsets_mm @ normal
        crossing = (depths_mm + heights_mm.min() < reach_mm) & (depths_mm + heights_mm.max() >= -reach_mm)
        for index in np.flatnonzero(crossing & section.any()):
            within = (depths_mm[index] + heights_mm < reach_mm) & (depths_mm[index] + heights_mm >= -reach_mm)
            at = np.rint((in_plane_mm[within] + offsets_mm[index]) @ to_indices).astype(int)
            rows, columns = (np.clip(at, -1, section.shape) + 1).T
            placed[index][within] |= np.pad(section, 1)[rows, columns]
    if filled.any() and not placed.any():
        raise UnusableImageError("what it outlines lies outside its image")
    return placed


def _corners_mm(volume: Volume) -> NDArray[np.floating]:
    rows, columns = volume.pixels.shape[1:]
    return volume.positions_mm[:, None] + np.array([(0, 0), (rows, 0), (0, columns)]) @ volume.pixel_steps_mm
