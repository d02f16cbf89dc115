"""A candidate's slice, upright and outlined, as the base of its key image."""

import io
import zlib
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from monai_bundle.scripts.volumes.volume import Volume

from .results import Outline

SIDE_PIXELS = 640
OUTLINE_COLOR = (255, 200, 0)
WHITE, OUTLINE_LEVEL = 254, 255
PALETTE = [*(level for level in range(OUTLINE_LEVEL) for _ in "RGB"), *OUTLINE_COLOR]
"""Gray, with the last level for the outline: a third of the bytes of a color picture."""
LAYOUTS = {0: (1, 2), 1: (0, 2), 2: (0, 1)}
"""For slices across x, y and z: the horizontal and the vertical patient axis, as radiologists hang them."""
LETTERS = ("RL", "AP", "FH")

font = cache(ImageFont.load_default)


def draw_slice(volume: Volume, outline: Outline) -> bytes:
    pixels = volume.pixels[outline.slice_index]
    low, high = np.percentile(pixels[::2, ::2], [0.5, 99.8])
    gray = Image.fromarray((np.clip((pixels - low) / max(high - low, 1e-6), 0, 1) * WHITE).astype(np.uint8))
    size_mm = np.multiply(pixels.shape, volume.spacing_mm)[::-1]
    size = np.maximum(size_mm * SIDE_PIXELS / size_mm.max(), 1).round().astype(int)
    image = gray.resize(tuple(size), Image.Resampling.BICUBIC).point(lambda level: min(level, WHITE))
    for contour in outline.contours:
        points = (np.array([*contour, contour[0]]) * size / gray.size).ravel().tolist()
        ImageDraw.Draw(image).line(points, OUTLINE_LEVEL, width=2, joint="curve")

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
    for letter, place in zip(letters, ((near, middle), (far, middle), (middle, near), (middle, far)), strict=True):
        ImageDraw.Draw(canvas).text(place, letter, WHITE, font(26), anchor="mm", stroke_width=2, stroke_fill=0)
    canvas.putpalette(PALETTE)
    png = io.BytesIO()
    canvas.save(png, "PNG", compress_type=zlib.Z_RLE)
    return png.getvalue()
