"""Making air the darkest value, as in the images that the networks know. An ordinary volume is left as it is."""

from dataclasses import replace
from math import ceil

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .volume import Floats, Volume

SAMPLE_SIDE = 64
CORNER_FRACTION = 0.08
GRAY_AIR = 0.12
NOISY_AIR = 0.12
"""The level of the air, and the difference between its neighboring pixels, as fractions of the image's range."""
EXTREME_GAP = 0.3
"""An end value of the histogram is no signal if this fraction of the others' range lies empty between them."""
FLAT_TOLERANCE = 0.01


def restore_background(volume: Volume) -> Volume:
    """Undo padding, burned-in text, air that is gray (real-valued images, z-scores) and air that is noise (MP2RAGE)."""
    pixels = _without_extremes(volume.pixels)
    low, high = np.percentile(_sample(pixels), [0.5, 99.8])
    if high > low:
        corners = (_corners(pixels) - low) / (high - low)
        level, roughness = np.median(corners, axis=(1, 2, 3)), np.abs(np.diff(corners)).mean(axis=(1, 2, 3))
        if np.median(roughness) > NOISY_AIR:
            limit = 0.55 * np.median(roughness) * (high - low)
            pixels = np.stack([np.where(_is_noise(image, limit), low, image) for image in pixels], dtype=np.float32)
        elif level.min() > GRAY_AIR and np.ptp(level) < GRAY_AIR / 2:
            air = low + np.median(level) * (high - low)
            tolerance = max(2 * np.median(roughness), FLAT_TOLERANCE) * (high - low)
            pixels = np.stack([_darken_air(image, air, tolerance, low) for image in pixels], dtype=np.float32)
    return volume if pixels is volume.pixels else replace(volume, pixels=pixels)


def _sample(pixels: Floats) -> Floats:
    slices, rows, columns = (ceil(length / SAMPLE_SIDE) for length in pixels.shape)
    return pixels[:: 2 * slices, ::rows, ::columns]


def _corners(pixels: Floats) -> Floats:
    """The four corners of some slices, indexed by corner, slice, row and column."""
    rows, columns = (max(2, round(CORNER_FRACTION * length)) for length in pixels.shape[1:])
    some = pixels[:: ceil(len(pixels) / 16)]
    ends = [
        (down, across)
        for down in (slice(rows), slice(-rows, None))
        for across in (slice(columns), slice(-columns, None))
    ]
    return np.stack([some[:, down, across] for down, across in ends])


def _without_extremes(pixels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Set the lowest or highest value to air if it stands far apart. In the head, it is only brought into range."""
    sample = _sample(pixels)
    inner = sample[(sample > sample.min()) & (sample < sample.max())]
    if inner.size < 0.02 * sample.size:
        return pixels
    low, high = np.percentile(inner, [0.05, 99.95])
    gap = EXTREME_GAP * (high - low)
    has_floor, has_ceiling = sample.min() < inner.min() - gap, sample.max() > inner.max() + gap
    has_floor &= np.mean(sample == sample.min()) > 0.003  # fewer are below the percentile that scales the image
    has_ceiling &= np.mean(sample == sample.max()) > 0.0005
    if not (has_floor or has_ceiling):
        return pixels
    cleaned = np.maximum(pixels, low, dtype=np.float32) if has_floor else pixels.copy()
    for image in cleaned if has_ceiling else ():
        extreme = image >= sample.max()
        image[extreme] = low
        image[extreme & _inside_head(image > low + 0.1 * (high - low))] = high
    return cleaned


def _inside_head(tissue: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return ndimage.binary_fill_holes(ndimage.minimum_filter(ndimage.maximum_filter(tissue, 7), 7))


def _is_noise(image: Floats, limit: float) -> NDArray[np.bool_]:
    """Where neighbors differ both along the rows and along the columns, which an edge does not make them do."""
    down, across = (
        ndimage.uniform_filter(np.abs(np.diff(image, axis=axis, append=image.take([-1], axis))), 5) for axis in (0, 1)
    )
    noise = np.minimum(down, across) > limit
    return ndimage.uniform_filter(noise.astype(np.float32), 5) > 0.4


def _darken_air(image: Floats, air: float, tolerance: float, low: float) -> Floats:
    """Air surrounds the head. Within it, bone and sinuses are the even patches that have just the air's value."""
    differs = np.abs(image - air) > tolerance
    tissue = ndimage.uniform_filter(differs.astype(np.float32), 3) > 0.3
    near_air = ndimage.binary_opening(~tissue, iterations=1)
    head = _inside_head(ndimage.binary_opening(tissue))
    return np.where(~head | ndimage.binary_dilation(near_air) & ~differs, low, image)
