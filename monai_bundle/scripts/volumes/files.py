"""Volumes from NIfTI, NRRD and picture files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from .limits import MAX_SIDE_PIXELS, check_geometry
from .volume import Floats, UnusableImageError, Volume, regular_volume

NRRD_SUFFIXES = (".nrrd", ".nhdr")
VOLUME_SUFFIXES = (".nii", ".nii.gz", *NRRD_SUFFIXES)
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MM_PER_UNIT = {1: 1000, 3: 0.001}
"""By NIfTI's codes for meters and microns."""
ANATOMICAL_SPACE = re.compile(rb"(?im)^space: *(right-anterior|left-anterior|left-posterior|RAS|LAS|LPS)")
MAX_NRRD_HEADER_BYTES = 1 << 20
MAX_SHEAR, MAX_SKEW = 0.5, 0.1
"""The largest cosine between the slices' direction and their plane, and between their rows and columns."""


def is_volume_file(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES)


def is_picture(path: Path) -> bool:
    return path.name.lower().endswith(PICTURE_SUFFIXES)


def read_image_file(path: Path) -> Volume:
    """Read a NIfTI or NRRD volume, or a picture as one axial slice with 1 mm pixels."""
    return _read_picture(path) if is_picture(path) else _read_volume_file(path)


def _read_picture(path: Path) -> Volume:
    try:
        with Image.open(path) as picture:
            if picture.format == "TIFF" and getattr(picture, "is_animated", False):
                raise UnusableImageError("a TIFF of several pages, not one picture")
            if max(picture.size) > MAX_SIDE_PIXELS:
                raise UnusableImageError(f"over {MAX_SIDE_PIXELS:,} pixels a side")
            return regular_volume(np.array(ImageOps.exif_transpose(picture).convert("F"))[None], (1.0, 1.0, 1.0))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnusableImageError("not a readable picture") from error


def _read_volume_file(path: Path) -> Volume:
    pixels, affine, has_orientation = _read_nrrd(path) if path.suffix.lower() in NRRD_SUFFIXES else _read_nifti(path)
    steps_mm = affine[:3, 2::-1].T  # the array's axes run z, y, x
    spacing_mm = np.linalg.norm(steps_mm, axis=1)
    # Converters may store any axis last. The slices are those of the clearly coarsest axis, where there is one.
    coarsest = int(spacing_mm.argmax()) if spacing_mm.max() > 1.5 * spacing_mm[0] else 0
    order = [coarsest, *(axis for axis in range(3) if axis != coarsest)]
    directions = (steps_mm / spacing_mm[:, None])[order]
    if np.abs(directions @ directions.T - np.eye(3)).max() > MAX_SHEAR or abs(directions[1] @ directions[2]) > MAX_SKEW:
        raise UnusableImageError("its axes are far from perpendicular")
    # Each slice keeps its true position, so only a skew within the slices is lost.
    left, _, right = np.linalg.svd(directions[1:], full_matrices=False)
    directions[1:] = left @ right
    volume = regular_volume(pixels.transpose(order), tuple(spacing_mm[order].tolist()), directions, affine[:3, 3])
    np.nan_to_num(volume.pixels, copy=False, nan=0, posinf=0, neginf=0)
    return replace(volume, has_orientation=has_orientation)


def _check_size(size: Sequence[int], spacing_mm: Sequence[float], is_gray: bool) -> None:
    if len(size) < 3 or any(length != 1 for length in size[3:]) or not is_gray:
        raise UnusableImageError("not a single three-dimensional gray image")
    check_geometry(size[2::-1], spacing_mm[1::-1])
    check_geometry(size[2::-1], [min(spacing_mm[:3])] * 2)


def _read_nifti(path: Path) -> tuple[Floats, Floats, bool]:
    """The voxels, their affine to LPS, and whether the file states that. Where it has two, the sform wins."""
    import nibabel

    try:
        image: Any = nibabel.load(path, mmap=False)
        header = image.header
        has_orientation = bool(header["sform_code"] or header["qform_code"])
        affine = RAS_TO_LPS @ image.affine if has_orientation else np.diag([*header["pixdim"][1:4], 1.0])
        affine[:3] *= MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1)
        _check_size(image.shape, np.linalg.norm(affine[:3, :3], axis=0).tolist(), image.get_data_dtype().kind in "iuf")
        return np.asarray(image.dataobj, np.float32).reshape(image.shape[:3]).T, affine, has_orientation
    except Exception as error:  # nibabel, gzip and zlib each have their own types
        if isinstance(error, MemoryError | UnusableImageError) or getattr(error, "errno", None):
            raise
        raise UnusableImageError("not a readable NIfTI file") from error


def _read_nrrd(path: Path) -> tuple[Floats, Floats, bool]:
    """The same for NRRD, which states an orientation by naming an anatomical space."""
    import SimpleITK as sitk  # training on other files must work without it

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        _check_size(reader.GetSize(), reader.GetSpacing(), reader.GetNumberOfComponents() == 1)
        image = reader.Execute()
    except RuntimeError as error:
        raise UnusableImageError("not a readable NRRD file") from error
    image = image[(slice(None),) * 3 + (0,) * (image.GetDimension() - 3)]
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()
    with path.open("rb") as file:  # ITK names a space whether or not the file does
        fields = file.read(MAX_NRRD_HEADER_BYTES).replace(b"\r", b"").partition(b"\n\n")[0]
    return sitk.GetArrayFromImage(image), affine, bool(ANATOMICAL_SPACE.search(fields))
