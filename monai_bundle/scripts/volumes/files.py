"""Volumes from NIfTI, NRRD and picture files."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from .limits import MAX_SIDE_PIXELS, check_geometry
from .volume import UnusableImageError, Volume, regular_volume

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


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
    import SimpleITK as sitk  # training on pictures must work without it

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        size = reader.GetSize()
        if len(size) < 3 or any(length != 1 for length in size[3:]) or reader.GetNumberOfComponents() != 1:
            raise UnusableImageError("not a single three-dimensional gray image")
        check_geometry(size[2::-1], reader.GetSpacing()[1::-1])
        check_geometry(size[2::-1], [min(reader.GetSpacing()[:3])] * 2)
        image = reader.Execute()
    except RuntimeError as error:
        raise UnusableImageError("not a readable NIfTI or NRRD file") from error
    image = image[(slice(None),) * 3 + (0,) * (len(size) - 3)]
    pixels = np.nan_to_num(sitk.GetArrayFromImage(image).astype(np.float32), nan=0, posinf=0, neginf=0)
    spacing_mm = np.array(image.GetSpacing()[::-1])
    directions = np.reshape(image.GetDirection(), (3, 3)).T[::-1]
    # Converters may store any axis last. The slices are those of the clearly coarsest axis, where there is one.
    coarsest = int(spacing_mm.argmax()) if spacing_mm.max() > 1.5 * spacing_mm[0] else 0
    order = [coarsest, *(axis for axis in range(3) if axis != coarsest)]
    return regular_volume(
        pixels.transpose(order), tuple(spacing_mm[order].tolist()), directions[order], np.array(image.GetOrigin())
    )
