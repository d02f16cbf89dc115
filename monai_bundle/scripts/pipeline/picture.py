"""A finding's slice, upright and outlined, as the base of its key image."""

import io
import zlib
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from ..results import OUTLINE_COLOR
from ..volumes.volume import Volume

SIDE_PIXELS = 640
WHITE, OUTLINE_LEVEL = 254, 255
PALETTE = [*(level for level in range(OUTLINE_LEVEL) for _ in "RGB"), *OUTLINE_COLOR]
"""Gray, with the last level for the outline: a third of the bytes of a color picture."""
LAYOUTS = {0: (1, 2), 1: (0, 2), 2: (0, 1)}
"""For slices across x, y and z: the horizontal and the vertical patient axis, as radiologists hang them."""
LETTERS = ("RL", "AP", "FH")

font = cache(ImageFont.load_default)


def draw_slice(volume: Volume, index: int, lesion: NDArray[np.bool_], with_marks: bool = True) -> bytes:
    """A PNG of a slice with the outline of ``lesion``. ``with_marks`` adds the letters of the patient's sides."""
    pixels = volume.pixels[index]
    low, high = np.percentile(pixels[::2, ::2], [0.5, 99.8])
    gray = Image.fromarray((np.clip((pixels - low) / max(high - low, 1e-6), 0, 1) * WHITE).astype(np.uint8))
    size_mm = np.multiply(pixels.shape, volume.spacing_mm)[::-1]
    size = np.maximum(size_mm * SIDE_PIXELS / size_mm.max(), 1).round().astype(int)
    image = gray.resize(tuple(size), Image.Resampling.BICUBIC).point(lambda level: min(level, WHITE))
    _draw_outline(image, lesion)

    across, vertical = LAYOUTS[volume.normal_axis]
    axes = volume.axes
    if axes[across].index == 1:
        image = image.transpose(Image.Transpose.TRANSPOSE)
    if axes[across].coordinates_mm[0] > axes[across].coordinates_mm[-1]:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    rises_downward = vertical != 2
    if (axes[vertical].coordinates_mm[0] < axes[vertical].coordinates_mm[-1]) != rises_downward:
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)

    canvas = Image.new("L", (SIDE_PIXELS, SIDE_PIXELS))
    canvas.paste(image, ((SIDE_PIXELS - image.width) // 2, (SIDE_PIXELS - image.height) // 2))
    near, middle, far = 18, SIDE_PIXELS // 2, SIDE_PIXELS - 18
    letters = LETTERS[across] + LETTERS[vertical][:: 1 if rises_downward else -1]
    places = ((near, middle), (far, middle), (middle, near), (middle, far))
    for letter, place in zip(letters, places, strict=True) if with_marks else ():
        ImageDraw.Draw(canvas).text(place, letter, WHITE, font(26), anchor="mm", stroke_width=2, stroke_fill=0)
    canvas.putpalette(PALETTE)
    png = io.BytesIO()
    canvas.save(png, "PNG", compress_type=zlib.Z_RLE)
    return png.getvalue()


def _draw_outline(image: Image.Image, lesion: NDArray[np.bool_]) -> None:
    enlarged = Image.fromarray(lesion.astype(np.uint8) * 255).resize(image.size, Image.Resampling.BILINEAR)
    if box := enlarged.getbbox():
        inside = np.pad(np.asarray(enlarged.crop(box)) > 127, 1)
        rim = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
        image.paste(OUTLINE_LEVEL, (box[0] - 1, box[1] - 1), Image.fromarray(rim))
