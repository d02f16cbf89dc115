"""Masks from pictures, NIfTI, NRRD and DICOM SEG, laid on the grid of their image."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from ..volumes.elements import integer, items, text
from ..volumes.files import is_picture, is_volume_file, read_image_file
from ..volumes.identity import is_own
from ..volumes.limits import check_geometry
from ..volumes.volume import UnusableImageError, Volume, regular_volume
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
DENYING_WORDS = re.compile(r"\b(no|non|not|without)[ _-]?(tumou?r|neoplas|lesion)|cavity|resect")
UNEVEN_SLICES = 0.25
"""How far a segmentation's frame may lie off its even grid, as a fraction of the distance between slices."""
SAME_PLACE_MM = 0.05


def read_mask(path: Path, image: Volume, segments: Collection[str] = ()) -> Mask:
    """A mask on the grid of ``image``. ``segments`` names the tumor segments of a DICOM SEG."""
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


def tumor_segments(header: Dataset, wanted: Collection[str] = ()) -> dict[int, str]:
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
            chosen[integer(segment, "SegmentNumber") or 0] = label
    return chosen


def _read_segmentation(path: Path, wanted: Collection[str]) -> Volume:
    """The tumor segments, on the segmentation's own grid."""
    import highdicom  # slow to load, and only this kind of mask needs it

    try:
        segmentation = highdicom.seg.segread(path, lazy_frame_retrieval=True)
        if is_own(segmentation):
            raise UnusableImageError("it is a result of this model, not a label")
        if not (chosen := tumor_segments(segmentation, wanted)):
            labels = [text(segment, "SegmentLabel") for segment in items(segmentation, "SegmentSequence")]
            raise UnusableImageError(f"none of its segments {labels} is known to be tumor. Name them under 'segments'")
        grid = segmentation.get_volume_geometry(rtol=UNEVEN_SLICES)
        if grid is None:
            raise UnusableImageError("its frames do not lie on one grid")
        check_geometry(grid.spatial_shape, grid.spacing[1:])
        segments = segmentation.get_volume(segment_numbers=list(chosen), rtol=UNEVEN_SLICES)
    except UnusableImageError:
        raise
    except Exception as error:  # pydicom has no one type for a broken file
        raise UnusableImageError("not a readable NIfTI, NRRD, picture or DICOM SEG with positions") from error
    tumor = np.asarray(segments.array.max(-1) > 0.5, np.uint8)
    volume = regular_volume(tumor, segments.spacing, segments.direction.T, np.array(segments.position))
    return replace(volume, declared_spacing_mm=segments.spacing[0])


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
