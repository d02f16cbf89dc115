"""Small studies for tests, made from the two sample heads."""

import io
from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from scipy import ndimage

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


def fruit_volume(kind, radius_mm):
    """An orange with its segments, an onion with its layers or a cabbage with its folds, each within a rind."""
    rng = np.random.default_rng(0)
    z, y, x = np.ogrid[-1.2:1.2:40j, -1.2:1.2:160j, -1.2:1.2:160j]
    radius = np.sqrt(1.1 * z * z + 0.85 * y * y + 1.15 * x * x)
    folds = ndimage.gaussian_filter(rng.normal(size=radius.shape), (1, 4, 4))
    flesh = {
        "orange": 1 - 0.7 * (np.cos(10 * np.arctan2(y, x)) > 0.85) * (z < 9),
        "onion": 0.7 + 0.3 * np.sin(30 * radius + folds / folds.std()),
        "cabbage": 0.7 + 0.3 * np.tanh(2 * folds / folds.std()),
    }[kind]
    signal = np.select([radius < 0.15, radius < 0.86, radius < 0.94, radius < 1], [0.2, flesh, 0.15, 1.2])
    pixel_mm = 2.4 * radius_mm / 160
    return regular_volume(np.abs(800 * signal + rng.normal(0, 20, signal.shape)), (4 * pixel_mm, pixel_mm, pixel_mm))


def with_ball(volume, center_mm, diameter_mm, signal):
    """An axial volume with a ball of that signal, averaged over the thickness of each slice."""
    x_mm, y_mm, z_mm = (axis.coordinates_mm - at for axis, at in zip(volume.axes, center_mm, strict=True))
    half_mm = volume.axes[2].spacing_mm / 2
    reach_mm = np.sqrt(np.maximum(diameter_mm**2 / 4 - x_mm**2 - y_mm[:, None] ** 2, 0))
    z_mm = z_mm[:, None, None]
    filled = (np.minimum(z_mm + half_mm, reach_mm) - np.maximum(z_mm - half_mm, -reach_mm)).clip(0) / (2 * half_mm)
    return replace(volume, pixels=(volume.pixels * (1 - filled) + signal * filled).astype(np.float32))
