"""Made-up training slices, for the sources and the negatives that the data lacks."""

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..transforms.filters import gaussian_smooth
from ..transforms.framing import VIEW_PIXELS
from .augment import chance, coarsen, smooth_field, uniform
from .drawing import COLUMNS, ROWS, Ellipse, point_in, radius_in, sample

SKULL_PROFILE = ((0.2, 1.0), (0.0, 0.2), (0.1, 1.4), (0.0, 0.3), (0.6, 2.2), (1.0, 2.6), (0.4, 1.5), (0, 0), (0, 0))
"""From the brain outward, the range of the signal relative to the brain's: fluid, bone, marrow, bone, scalp, air."""


def add_skull(layers: Tensor) -> Tensor:
    """Shrink a skull-stripped slice (the first layer) with its masks, and draw a skull and scalp around it."""
    center, zoom = (VIEW_PIXELS - 1) / 2, uniform(1.1, 1.22)
    layers = sample(layers, center + (ROWS - center) * zoom, center + (COLUMNS - center) * zoom)
    brain = _inner_part(layers[0])
    if not brain.any():
        return layers
    outside = torch.from_numpy(ndimage.distance_transform_edt(~brain.numpy())).float()
    thickness = uniform(11, 17) * (1 + 0.12 * smooth_field(1, 6, VIEW_PIXELS)[0])
    tissue = layers[0][brain].median()
    low, high = torch.tensor(SKULL_PROFILE).T
    profile = functional.interpolate(torch.lerp(low, high, torch.rand(len(low)))[None, None], 64, mode="linear")[0, 0]
    skull = profile[(gaussian_smooth(outside, 1.5) / thickness * 63).long().clamp(0, 63)] * tissue
    skull = skull * (0.25 * smooth_field(1, 40, VIEW_PIXELS)[0]).exp()
    image = torch.where(brain, layers[0], skull) * (uniform(0.3, 0.55) / tissue.clamp(min=0.1)).clamp(max=1)
    return torch.cat([image.clamp(0, 1)[None], layers[1:]])


def _inner_part(image: Tensor) -> Tensor:
    """What lies within the smoothed outline of a slice's tissue."""
    tissue = gaussian_smooth((image > 0.06).float(), 3.0) > 0.5
    return torch.from_numpy(ndimage.binary_fill_holes(tissue.numpy()))


def flair_as_t2(image: Tensor, has_skull: bool) -> Tensor:
    """Make the fluid of a FLAIR slice bright."""
    inner = _inner_part(image)
    if has_skull:
        inner = torch.from_numpy(ndimage.distance_transform_edt(inner.numpy()) > float(uniform(11, 14)))
    if not inner.any():
        return image
    tissue = image[inner].median()
    fluid = ((0.85 - image / tissue) / 0.55).clamp(0, 1) * gaussian_smooth(inner.float(), 1.0)
    return torch.lerp(image * uniform(0.3, 0.45) / tissue, uniform(0.8, 1.0), fluid).clamp(0, 1)


def add_white_matter_spots(image: Tensor, cerebrum: Ellipse, bright: bool) -> Tensor:
    """Add the small scattered spots of aging and of multiple sclerosis, which are not tumors."""
    spots = torch.zeros_like(image)
    for _ in range(int(uniform(1, 12))):
        radius = float(uniform(1.2, 4.0))
        spot = radius_in((*point_in(cerebrum, 0.65), radius, radius * float(uniform(0.6, 1.6))))
        spots = torch.maximum(spots, (1.6 - spot).clamp(0, 1) * uniform(0.4, 1))
    tissue = image[radius_in(cerebrum) < 0.9].median()
    return torch.lerp(image, (tissue * (uniform(1.5, 2.2) if bright else uniform(0.4, 0.7))).clamp(max=1), spots)


def echo_planar(stripped: Tensor) -> Tensor:
    """Make a skull-stripped slice look like diffusion or functional imaging: coarse, noisy and with no scalp."""
    factor = float(uniform(2.5, 4.5))
    noisy = (stripped + uniform(0.03, 0.2) * torch.randn_like(stripped)).abs()
    return coarsen(noisy, factor, factor).clamp(0, 1)


def subtraction(image: Tensor) -> Tensor:
    """Make a post-contrast slice look like its difference from a pre-contrast one: enhancement, edges and noise."""
    row_shift, column_shift = uniform(-1, 1, 2).tolist()
    tissue = image[image > 0.1].median().nan_to_num(0.5)
    before = sample(image[None], ROWS + row_shift, COLUMNS + column_shift)[0].clamp(max=tissue * uniform(1.2, 2.5))
    difference = image - before * uniform(0.92, 1.02) + uniform(0.005, 0.03) * torch.randn_like(image)
    return (difference * uniform(2, 4) + uniform(0.1, 0.5) * chance(0.4)).clamp(0, 1)


def other_anatomy(image: Tensor) -> Tensor:
    """Make a slice of some other body part look like yet another: turned, enlarged, bent and cut to a limb's shape."""
    center = VIEW_PIXELS / 2
    angle, scale, (row, column) = uniform(0, 2 * torch.pi), uniform(0.4, 1.0), uniform(80, 144, 2)
    down, across = torch.stack([ROWS, COLUMNS]) - center + smooth_field(2, 4, VIEW_PIXELS) * uniform(0, 14)
    image = sample(
        image[None],
        row + scale * (angle.cos() * down + angle.sin() * across),
        column + scale * (angle.cos() * across - angle.sin() * down),
    )[0]
    if chance(0.5):
        radius = radius_in((center, center, float(uniform(80, 160)), float(uniform(60, 110))))
        fat = (radius > uniform(0.8, 1.0)) * uniform(0.3, 0.9)
        image = torch.maximum(image, gaussian_smooth(fat, 1.5)) * gaussian_smooth((radius < 1).float(), 1.0)
    return image


def phantom() -> Tensor:
    """A test object or a body section of no anatomy: nested shapes and blobs of even signal."""
    center = VIEW_PIXELS / 2
    body = _shape((center, center, float(uniform(60, 115)), float(uniform(60, 115))))
    image = body * uniform(0.2, 1)
    if chance(0.5):
        blobs = smooth_field(1, int(uniform(4, 16)), VIEW_PIXELS)[0].mul(uniform(0.7, 2)).floor().long()
        image = body * torch.rand(8)[blobs % 8]
    for _ in range(int(uniform(0, 10))):
        row, column = uniform(50, 174, 2).tolist()
        radius = float(uniform(1.5, 7)) ** 2
        image = torch.lerp(image, uniform(0, 1), body * _shape((row, column, radius, radius * float(uniform(0.3, 2)))))
    return gaussian_smooth(image, float(uniform(0.4, 1.5)))


def _shape(ellipse: Ellipse) -> Tensor:
    if chance(0.7):
        return (radius_in(ellipse) < 1).float()
    return (((ROWS - ellipse[0]).abs() < ellipse[2]) & ((COLUMNS - ellipse[1]).abs() < ellipse[3])).float()
