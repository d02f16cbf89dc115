"""Small studies for tests, made from the two sample heads."""

import io
from copy import deepcopy
from functools import cache
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid

from monai_bundle.interface import derived_uid
from monai_bundle.scripts.volumes.series import read_series
from monai_bundle.scripts.volumes.volume import regular_volume
from sample_dicom.make_samples import mr_images

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "sample_dicom"
SHARED = ROOT.parent / "shared"
LESION_CENTER_MM = (46.5, 16.5, 15.5)
"""The centroid of the label that comes with the glioblastoma, in the patient's left hemisphere."""


@cache
def sample_volume(name):
    (volume,) = read_series(sorted((SAMPLES / name).glob("*.dcm")))
    return volume


def tumor_volume():
    return sample_volume("glioblastoma")


@cache
def healthy_volume(slice_mm=5):
    """The healthy head in thick slices, which are quick to send."""
    pixels = sample_volume("healthy").pixels[:180]
    return regular_volume(pixels.reshape(-1, slice_mm, *pixels.shape[1:]).mean(1), (slice_mm, 1.0, 1.0))


def phantom_volume():
    z, y, x = np.ogrid[-1:1:24j, -1:1:128j, -1:1:128j]
    noise = np.random.default_rng(0).normal(0, 12, (24, 128, 128))
    return regular_volume(np.abs(800 * (x * x + y * y + z * z < 0.8) + noise), (7.0, 1.6, 1.6))


def some_slices(volume, index):
    return volume.select(np.arange(len(volume.pixels))[index])


def series(volume, patient="One", description="T1", **elements):
    return changed(mr_images(volume, patient, description), **elements)


def tumor(patient="One", description="T1 post", **elements):
    return series(tumor_volume(), patient, description, **elements)


def healthy(patient="One", description="T1", **elements):
    return series(healthy_volume(), patient, description, **elements)


def localizer(patient="One"):
    return series(some_slices(healthy_volume(), slice(15, 18)), patient, "3 plane localizer")


def changed(images, **elements):
    """Copies with elements set, or removed where the value is ``...``."""
    images = deepcopy(images)
    for image in images:
        for keyword, value in elements.items():
            if value is ...:
                image.pop(keyword, None)
            else:
                setattr(image, keyword, value)
    return images


def set_pixels(image, pixels, interpretation="MONOCHROME2"):
    image.set_pixel_data(pixels, interpretation, 8 * pixels.itemsize, generate_instance_uid=False)


def enhanced(images):
    """One Enhanced MR object whose frames are the images, in the order given."""

    def item(**elements):
        dataset = Dataset()
        dataset.update(elements)
        return [dataset]

    first = images[0]
    (image,) = changed(
        [first], ImagePositionPatient=..., ImageOrientationPatient=..., PixelSpacing=..., SliceThickness=...
    )
    image.SOPClassUID, image.SOPInstanceUID = uid.EnhancedMRImageStorage, derived_uid(str(first.SOPInstanceUID))
    image.SharedFunctionalGroupsSequence = item(
        PixelMeasuresSequence=item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness),
        PlaneOrientationSequence=item(ImageOrientationPatient=first.ImageOrientationPatient),
    )
    image.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=item(ImagePositionPatient=frame.ImagePositionPatient))[0] for frame in images
    ]
    set_pixels(image, np.stack([frame.pixel_array for frame in images]))
    return image


def encoded(image):
    if isinstance(image, bytes):
        return image
    file = io.BytesIO()
    image.file_meta.MediaStorageSOPClassUID = image.SOPClassUID
    image.file_meta.MediaStorageSOPInstanceUID = image.get("SOPInstanceUID") or "1.2"
    image.preamble = bytes(128)
    pydicom.dcmwrite(file, image, enforce_file_format=bool(image.get("SOPInstanceUID")))
    return file.getvalue()


def write(images, folder):
    folder.mkdir(parents=True, exist_ok=True)
    first = len(list(folder.iterdir()))
    paths = [folder / f"{first + index:04}.dcm" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        path.write_bytes(encoded(image))
    return paths


def report_text(dataset):
    return " ".join(str(element.value) for element in dataset.iterall() if element.keyword == "TextValue")
