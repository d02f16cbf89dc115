"""Tiny labeled data sets, and the bundle's command line. The weights trained on them are thrown away."""

import subprocess
import sys

import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from monai_bundle.interface import SHIPPED
from tests.studies import healthy_volume, tumor_volume

BUNDLE_CLI = [sys.executable, "-m", "monai.bundle"]


def bundle_cli(*arguments, check=True, launcher=BUNDLE_CLI):
    result = subprocess.run([*launcher, *map(str, arguments)], capture_output=True, text=True)
    assert not (check and result.returncode), result.stderr[-3000:]
    return result


def configs(*names):
    return "--config_file", str([str(SHIPPED / "configs" / f"{name}.yaml") for name in names])


def lesion_mask():
    mask = np.zeros(tumor_volume().pixels.shape, np.uint8)
    mask[10:17, 100:170, 175:212] = 1
    return mask


def write_volume(path, pixels, spacing=(0.78, 0.78, 6.5)):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = sitk.GetImageFromArray(pixels)
    image.SetSpacing(spacing)
    sitk.WriteImage(image, path)
    return path


def write_picture(path, pixels, kind=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((pixels * (255 / max(pixels.max(), 1))).astype(np.uint8)).save(path, kind)
    return path


def blobs(seed, shape=(48, 48)):
    """An image unlike that of any other seed."""
    return ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 3) ** 8 * 1e5


def write_dataset(folder, suffixes=("nii", "png"), splits=("train", "val")):
    """The samples stand in for every split. Returns the options that name the data."""
    for name, pixels, spacing in (
        ("tumor", tumor_volume().pixels, (0.78, 0.78, 6.5)),
        ("mask", lesion_mask(), (0.78, 0.78, 6.5)),
        ("healthy", healthy_volume(6).pixels, (1, 1, 6)),
    ):
        write_volume(folder / f"{name}.nii", pixels, spacing)
        write_picture(folder / f"{name}.png", pixels[13])
    rows = [
        f"{image}.{suffix},{mask and f'{mask}.{suffix}'},{label},{sequence},{split},=1+{image}.{suffix}"
        for split in splits
        for suffix in suffixes
        for image, mask, label, sequence in (("tumor", "mask", "glioma", "T1c"), ("healthy", "", "no_tumor", "T1"))
    ]
    (folder / "list.csv").write_text("\n".join(["image,mask,label,sequence,split,study", *rows]))
    return "--dataset_dir", folder, "--manifests", "list.csv"
