"""Made-up training slices, for what the data lacks.

In public data the label goes with the source, so a network can learn the scanner in place of the tumor. Lesions
pasted into healthy heads undo that. The rest stands in for missing negatives.
"""

import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ..transforms.filters import gaussian_smooth
from ..transforms.framing import VIEW_PIXELS
from .augment import chance, coarsen, smooth_field, uniform

Ellipse = tuple[float, float, float, float]
ROWS, COLUMNS = torch.meshgrid(*[torch.arange(float(VIEW_PIXELS))] * 2, indexing="ij")
SKULL_PROFILE = ((0.2, 1.0), (0.0, 0.2), (0.1, 1.4), (0.0, 0.3), (0.6, 2.2), (1.0, 2.6), (0.4, 1.5), (0, 0), (0, 0))
"""From the brain outward, the range of the signal relative to the brain's: fluid, bone, marrow, bone, scalp, air."""


def _radius(ellipse: Ellipse) -> Tensor:
    row, column, row_radius, column_radius = ellipse
    return torch.hypot((ROWS - row) / row_radius, (COLUMNS - column) / column_radius)


def _point_in(ellipse: Ellipse, reach: float) -> tuple[float, float]:
    angle, distance = uniform(0, 2 * torch.pi), reach * uniform(0, 1).sqrt()
    return ellipse[0] + float(distance * angle.sin()) * ellipse[2], ellipse[1] + float(
        distance * angle.cos()
    ) * ellipse[3]


def _sample(layers: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    grid = (torch.stack([columns, rows], dim=-1) + 0.5) * (2 / VIEW_PIXELS) - 1
    return functional.grid_sample(layers[None], grid[None], align_corners=False)[0]


def paste_lesion(
    host: Tensor, cerebrum: Ellipse, donor: Tensor, outline: Tensor, scale: Tensor, sham: bool, mass_effect: bool = True
) -> tuple[Tensor, Tensor]:
    """Blend a donor's lesion into the host's brain, pushing the tissue aside. Returns the image and its mask.

    A ``sham`` blends in the host's own other side under the same outline, so that a seam alone is no sign of tumor.
    """
    area = outline.sum()
    donor_row, donor_column = (ROWS * outline).sum() / area, (COLUMNS * outline).sum() / area
    radius = (area / torch.pi).sqrt()
    scale = torch.minimum(scale, 0.6 * min(cerebrum[2:]) / radius).clamp(min=5 / radius).clamp(max=1.5)
    row, column = _point_in(cerebrum, 0.85)
    down, across = ROWS - row, COLUMNS - column
    angle = uniform(0, 2 * torch.pi)
    lesion, mask = _sample(
        torch.stack([donor, outline]),
        donor_row + (angle.cos() * down + angle.sin() * across) / scale,
        donor_column + (angle.cos() * across - angle.sin() * down) / scale,
    )
    distance = _radius(cerebrum)
    inside = ((1.12 - distance) * 12).clamp(0, 1)
    if sham:
        lesion = _sample(host[None], ROWS, 2 * cerebrum[1] - COLUMNS)[0]
    else:
        core = donor[_radius((VIEW_PIXELS / 2, VIEW_PIXELS / 2, 60, 50)) < 1]
        lesion = lesion * (host[distance < 0.9].quantile(0.6) / core.quantile(0.6).clamp(min=0.05)).clamp(0.4, 2.5)
        push = 1 - uniform(0, 0.7 * mass_effect) * inside * torch.exp(
            -(down**2 + across**2) / (3 * (radius * scale) ** 2)
        )
        host = _sample(host[None], row + down * push, column + across * push)[0]
    blend = (1.5 * gaussian_smooth(mask, float(uniform(1, 2.5))) - 0.15).clamp(0, 1) * inside
    return torch.lerp(host, lesion, blend).clamp(0, 1), torch.zeros_like(mask) if sham else mask * inside


def paste_mass(
    host: Tensor, site: Tensor, donor: Tensor, outline: Tensor, diameter_pixels: float, contrast: float, edema: float
) -> tuple[Tensor, Tensor]:
    """Resize a donor's tumor and set it at ``site``, with the signal of its surroundings times ``contrast``.

    ``edema`` is the same factor for a halo around it, and 1 for none. Returns the image and the tumor's mask.
    """
    area, radius = outline.sum(), diameter_pixels / 2
    donor_row, donor_column = (ROWS * outline).sum() / area, (COLUMNS * outline).sum() / area
    scale = radius / float((area / torch.pi).sqrt())
    layers = torch.stack([donor / donor[outline > 0.5].median().clamp(min=0.05), outline])
    if scale < 0.8:
        layers = gaussian_smooth(layers, 0.4 / scale)
    row, column = (site + uniform(-2, 2, 2)).tolist()
    down, across, angle = ROWS - row, COLUMNS - column, uniform(0, 2 * torch.pi)
    texture, mask = _sample(
        layers,
        donor_row + (angle.cos() * down + angle.sin() * across) / scale,
        donor_column + (angle.cos() * across - angle.sin() * down) / scale,
    )
    distance = torch.hypot(down, across) / radius
    tissue = host[distance < 1 + 5 / radius].median()
    push = 1 - uniform(0, 0.7) * torch.exp(-(distance**2) / 3)
    host = _sample(host[None], row + down * push, column + across * push)[0]
    if edema != 1:
        reach = uniform(1.4, 2.6) * (1 + 0.3 * smooth_field(1, 14, VIEW_PIXELS)[0])
        white_matter = torch.exp(-(((host / tissue - 1) / 0.3) ** 2))
        host = host * (1 + (edema - 1) * ((reach - distance) * 2).clamp(0, 1) * white_matter)
    lesion = tissue * contrast * texture
    if radius > 3 and chance(0.4):  # necrosis or a cyst
        center = (gaussian_smooth(mask, radius / 3) * 6 - uniform(3.6, 4.8)).clamp(0, 1)
        lesion = torch.lerp(lesion, tissue * uniform(0.7, 1.1), center)
    blend = gaussian_smooth(mask, float(uniform(0.4, 1.0))) * (gaussian_smooth(host, 3.0) > 0.05)
    return torch.lerp(host, lesion, blend).clamp(0, 1), mask


def add_skull(layers: Tensor) -> Tensor:
    """Shrink a skull-stripped slice (the first layer) with its masks, and draw a skull and scalp around it."""
    center, zoom = (VIEW_PIXELS - 1) / 2, uniform(1.1, 1.22)
    layers = _sample(layers, center + (ROWS - center) * zoom, center + (COLUMNS - center) * zoom)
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
        spot = _radius((*_point_in(cerebrum, 0.65), radius, radius * float(uniform(0.6, 1.6))))
        spots = torch.maximum(spots, (1.6 - spot).clamp(0, 1) * uniform(0.4, 1))
    tissue = image[_radius(cerebrum) < 0.9].median()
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
    before = _sample(image[None], ROWS + row_shift, COLUMNS + column_shift)[0].clamp(max=tissue * uniform(1.2, 2.5))
    difference = image - before * uniform(0.92, 1.02) + uniform(0.005, 0.03) * torch.randn_like(image)
    return (difference * uniform(2, 4) + uniform(0.1, 0.5) * chance(0.4)).clamp(0, 1)


def other_anatomy(image: Tensor) -> Tensor:
    """Make a slice of some other body part look like yet another: turned, enlarged, bent and cut to a limb's shape."""
    center = VIEW_PIXELS / 2
    angle, scale, (row, column) = uniform(0, 2 * torch.pi), uniform(0.4, 1.0), uniform(80, 144, 2)
    down, across = torch.stack([ROWS, COLUMNS]) - center + smooth_field(2, 4, VIEW_PIXELS) * uniform(0, 14)
    image = _sample(
        image[None],
        row + scale * (angle.cos() * down + angle.sin() * across),
        column + scale * (angle.cos() * across - angle.sin() * down),
    )[0]
    if chance(0.5):
        radius = _radius((center, center, float(uniform(80, 160)), float(uniform(60, 110))))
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
        return (_radius(ellipse) < 1).float()
    return (((ROWS - ellipse[0]).abs() < ellipse[2]) & ((COLUMNS - ellipse[1]).abs() < ellipse[3])).float()
