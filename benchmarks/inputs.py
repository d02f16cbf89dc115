"""The studies that are timed. They are made from the sample glioblastoma, so that every step has work to do."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from scipy import ndimage

from monai_bundle.scripts.volumes.volume import Volume, regular_volume
from tests import studies


def fine_volume() -> Volume:
    """176 slices of 256x256."""
    coarse = studies.tumor_volume()
    factor = 176 / len(coarse.pixels)
    pixels = ndimage.zoom(coarse.pixels, (factor, 1, 1), order=1)
    return regular_volume(pixels, (coarse.axes[2].spacing_mm / factor, *coarse.spacing_mm))


def five_series(patient: str = "One") -> list[list[Dataset]]:
    fine = studies.series(fine_volume(), patient, "3D T1")
    return [fine, *(studies.tumor(patient, f"T1 {number}") for number in range(4))]


def noise(side: int, count: int, patient: str = "One") -> list[Dataset]:
    pixels = np.random.default_rng(0).integers(0, 4096, (count, side, side))
    return studies.series(regular_volume(pixels, (1, 1, 1)), patient)


def jpeg_2000(images: list[Dataset]) -> list[Dataset]:
    for image in images:
        image.compress(uid.JPEG2000Lossless, generate_instance_uid=False)
    return images


def write_study(series: list[list[Dataset]], folder: Path) -> list[Path]:
    """A folder for each series."""
    return [studies.write(images, folder / str(number))[0].parent for number, images in enumerate(series)]


def stored_studies(folder: Path) -> Iterator[tuple[str, list[Path]]]:
    """The standard cases, and then each series folder that the variable SERIES lists, as PATH does."""
    for number, (name, series) in enumerate(
        (
            ("A series of 25 slices", lambda: [studies.tumor()]),
            ("A 3D series of 176 slices", lambda: five_series()[:1]),
            ("A study of five series (176 + 4 x 25 slices)", five_series),
            ("25 slices in JPEG 2000", lambda: [jpeg_2000(studies.tumor())]),
            ("176 slices in JPEG 2000", lambda: [jpeg_2000(five_series()[0])]),
        )
    ):
        yield name, write_study(series(), folder / str(number))
    for path in filter(None, os.environ.get("SERIES", "").split(os.pathsep)):
        yield path, [Path(path)]
