"""Changes to a volume that must not change its verdict."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..volumes.volume import Volume, regular_volume

THREE_DIMENSIONAL_MM = 3.05


def mirror(volume: Volume) -> Volume:
    return replace(volume, pixels=np.flip(volume.pixels, volume.axes[0].index).copy())


def rotate(volume: Volume) -> Volume:
    """By 15 degrees, in the plane of the slices."""
    return replace(
        volume, pixels=np.stack([ndimage.rotate(image, 15, order=1, mode="nearest") for image in volume.pixels])
    )


def bias_field(volume: Volume) -> Volume:
    """A bias field: the signal doubles from corner to corner of the volume, and sags by a fifth in the middle."""
    z, y, x = np.meshgrid(
        *(np.linspace(-1, 1, size, dtype=np.float32) for size in volume.pixels.shape), indexing="ij", sparse=True
    )
    return replace(volume, pixels=volume.pixels * 2 ** ((x + y + z) / 6) * (1 - 0.2 * np.exp(-2 * (x * x + y * y))))


def add_noise(volume: Volume) -> Volume:
    """Rician, with a sigma of 3% of the 99.8th percentile."""
    noise = np.random.default_rng(0).standard_normal((2, *volume.pixels.shape), np.float32)
    noise *= 0.03 * np.percentile(volume.pixels, 99.8)
    return replace(volume, pixels=np.hypot(volume.pixels + noise[0], noise[1]))


def halve_resolution(volume: Volume) -> Volume:
    slices, rows, columns = volume.pixels.shape
    blocks = volume.pixels[:, : rows // 2 * 2, : columns // 2 * 2].reshape(slices, rows // 2, 2, columns // 2, 2)
    return replace(volume, pixels=blocks.mean((2, 4)), spacing_mm=(2 * volume.spacing_mm[0], 2 * volume.spacing_mm[1]))


def reslice(volume: Volume) -> Volume | None:
    """A finely sliced head as sagittal slices of about 4 mm, which the analyzer cannot turn back. Otherwise None."""
    x, y, z = volume.axes
    if max(y.spacing_mm, z.spacing_mm) > THREE_DIMENSIONAL_MM:
        return None
    pixels = volume.pixels.transpose(x.index, z.index, y.index)
    merged = max(1, round(4 / x.spacing_mm))
    slabs = pixels[: len(pixels) // merged * merged].reshape(-1, merged, *pixels.shape[1:]).mean(1)
    directions = np.array([axis.direction * np.sign(np.diff(axis.coordinates_mm[:2])) for axis in (x, z, y)])
    return regular_volume(slabs, (merged * x.spacing_mm, z.spacing_mm, y.spacing_mm), directions)


PERTURBATIONS: dict[str, Callable[[Volume], Volume | None]] = {
    "mirrored": mirror,
    "rotated 15 degrees": rotate,
    "bias field": bias_field,
    "noise": add_noise,
    "halved resolution": halve_resolution,
    "resliced": reslice,
}
