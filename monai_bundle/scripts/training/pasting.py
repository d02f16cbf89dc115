"""Lesions pasted into other heads.

In public data the label goes with the source, so a network can learn the scanner in place of the tumor. Pasting undoes
that, and makes the sizes, places and numbers of lesions that the data lacks.
"""

import torch
from torch import Tensor

from ..transforms.filters import gaussian_smooth
from ..transforms.framing import VIEW_PIXELS
from .augment import chance, smooth_field, uniform
from .drawing import COLUMNS, ROWS, Ellipse, point_in, radius_in, sample

PATCH_PIXELS = 64
PATCH_RADII = 2.0
"""A donor's patch reaches this many of the lesion's radii from its center."""
OLD_INFARCT_SIGNAL = {"T2": (2.0, 2.8), "FLAIR": (0.1, 0.4)}
"""That of fluid, relative to the brain's."""


def paste_lesion(
    host: Tensor, cerebrum: Ellipse, donor: Tensor, outline: Tensor, scale: Tensor, sham: bool
) -> tuple[Tensor, Tensor]:
    """Blend a donor's tumor and edema into the host's brain, pushing the tissue aside. Returns the image and its mask.

    A ``sham`` blends in the host's own other side under the same outline, so that a seam alone is no sign of tumor.
    """
    donor_row, donor_column, radius = _disc(outline)
    scale = scale.clamp(max=0.6 * min(cerebrum[2:]) / radius).clamp(min=5 / radius).clamp(max=1.5)
    row, column = point_in(cerebrum, 0.85)
    down, across = ROWS - row, COLUMNS - column
    turned_down, turned_across = _turned(down, across)
    lesion, mask = sample(
        torch.stack([donor, outline]), donor_row + turned_down / scale, donor_column + turned_across / scale
    )
    distance = radius_in(cerebrum)
    inside = ((1.12 - distance) * 12).clamp(0, 1)
    if sham:
        lesion = sample(host[None], ROWS, 2 * cerebrum[1] - COLUMNS)[0]
    else:
        core = donor[radius_in((VIEW_PIXELS / 2, VIEW_PIXELS / 2, 60, 50)) < 1]
        lesion = lesion * (host[distance < 0.9].quantile(0.6) / core.quantile(0.6).clamp(min=0.05)).clamp(0.4, 2.5)
        push = 1 - uniform(0, 0.7) * inside * torch.exp(-(down**2 + across**2) / (3 * (radius * scale) ** 2))
        host = sample(host[None], row + down * push, column + across * push)[0]
    blend = (1.5 * gaussian_smooth(mask, float(uniform(1, 2.5))) - 0.15).clamp(0, 1) * inside
    return torch.lerp(host, lesion, blend).clamp(0, 1), torch.zeros_like(mask) if sham else mask * inside


def donor_patch(images: Tensor, outlines: Tensor) -> Tensor:
    """A tumor, averaged over some adjacent slices as one thick slice would show it.

    Returns its signal and the fraction of each pixel that it fills. The signal is 1 in its brighter parts.
    """
    row, column, radius = _disc(outlines.amax(0))
    bright = images[outlines > 0.5].quantile(0.7).clamp(min=0.05)
    layers = torch.stack([(images * outlines).mean(0) / bright, outlines.mean(0)])
    line = torch.linspace(-1, 1, PATCH_PIXELS) * PATCH_RADII * radius
    down, across = _turned(line[:, None], line)
    return sample(layers, row + down, column + across)


def resized(patch: Tensor, diameter_pixels: float, down: Tensor, across: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A ``donor_patch`` at that size, at these offsets from its center: its signal, filled fraction and mask."""
    step, middle = PATCH_PIXELS / (PATCH_RADII * diameter_pixels), (PATCH_PIXELS - 1) / 2
    smooth = gaussian_smooth(patch, float(uniform(0.3, 0.7)) * step)
    signal, filled = sample(smooth, middle + down * step, middle + across * step)
    return signal, filled, (filled / filled.max().clamp(min=0.1) * 2.5 - 0.4).clamp(0, 1)


def paste_mass(
    layers: Tensor, center: Tensor, patch: Tensor, diameter_pixels: float, tissue: float, contrast: float, edema: float
) -> None:
    """Set a ``donor_patch`` into an image and its masks, in place, with the signal of ``tissue`` times ``contrast``.

    ``edema`` is the same factor for a halo around it, and 1 for none.
    """
    radius, (row, column) = diameter_pixels / 2, center.tolist()
    reach = 3.5 * radius + 2
    box = tuple(slice(max(0, int(at - reach)), int(at + reach) + 1) for at in (row, column))
    down, across = ROWS[box] - row, COLUMNS[box] - column
    distance = torch.hypot(down, across) / radius

    push = 1 - uniform(0, 0.7) * (torch.exp(-(distance**2) / 3) - 0.02).clamp(min=0)
    host, tumors, others = sample(layers, row + down * push, column + across * push)
    if edema != 1:
        halo = uniform(1.4, 2.4) * (1 + 0.25 * smooth_field(1, 5, max(host.shape))[0, : len(host), : host.shape[1]])
        white_matter = torch.exp(-(((host / tissue - 1) / 0.3) ** 2))
        host = host * (1 + (edema - 1) * ((halo.clamp(max=3.3) - distance) * 2).clamp(0, 1) * white_matter)

    signal, filled, mask = resized(patch, diameter_pixels, down, across)
    in_head = gaussian_smooth(host, 3.0) > 0.03
    image = torch.where(in_head, host * (1 - filled) + tissue * contrast * signal, host)
    mask = mask * in_head
    layers[(slice(None), *box)] = torch.stack([image.clamp(0, 1), torch.maximum(tumors, mask), others * (1 - mask)])


def with_necrosis(patch: Tensor, signal: float) -> Tensor:
    """Give a ``donor_patch`` a necrotic or cystic center with that signal."""
    filled = patch[1]
    inner = gaussian_smooth(filled / filled.max(), PATCH_PIXELS / 12) + 0.06 * smooth_field(1, 8, PATCH_PIXELS)[0]
    center = (inner * 6 - uniform(3.6, 5.0)).clamp(0, 1)
    return torch.stack([torch.lerp(patch[0], filled * signal, center), filled])


def paste_infarct(
    host: Tensor, cerebrum: Ellipse, sequence: str, donor: Tensor, outline: Tensor, donor_cerebrum: Ellipse
) -> tuple[Tensor, Tensor]:
    """Copy a stroke on FLAIR to the same territory of the host, with no mass effect. Returns the image and its mask.

    It is fresh, or old and turned to fluid. The host is T2 or FLAIR: on T1 it would look like a glioma that does not
    enhance, and teach the detector to miss those.
    """
    row, column, row_radius, column_radius = cerebrum
    signal, mask = sample(
        torch.stack([gaussian_smooth(donor, 0.8), outline]),
        donor_cerebrum[0] + (ROWS - row) * donor_cerebrum[2] / row_radius,
        donor_cerebrum[1] + (COLUMNS - column) * donor_cerebrum[3] / column_radius,
    )
    distance = radius_in(cerebrum)
    mask = mask * ((1.06 - distance) * 15).clamp(0, 1)
    tissue = host[distance < 0.9].median()
    relative = signal / signal[distance < 0.9].quantile(0.4).clamp(min=0.05)
    if chance(0.65):
        swollen = torch.maximum(host, tissue * relative ** uniform(1.0, 1.7))
        return torch.lerp(host, swollen, gaussian_smooth(mask, 1.5)).clamp(0, 1), mask
    if sequence == "FLAIR":  # a rim of gliosis
        host = torch.lerp(host, tissue * uniform(1.3, 1.9), (2 * gaussian_smooth(mask, 2.5) - 0.3).clamp(0, 1))
    lost = gaussian_smooth(mask, 1.5) * (1.5 * relative - 1.0 + 0.3 * smooth_field(1, 50, VIEW_PIXELS)[0]).clamp(0, 1)
    return torch.lerp(host, tissue * uniform(*OLD_INFARCT_SIGNAL[sequence]), lost).clamp(0, 1), mask


def _disc(outline: Tensor) -> tuple[float, float, float]:
    """A mask's center, and the radius of a disc with its area."""
    area = float(outline.sum())
    return float((ROWS * outline).sum()) / area, float((COLUMNS * outline).sum()) / area, (area / torch.pi) ** 0.5


def _turned(down: Tensor, across: Tensor) -> tuple[Tensor, Tensor]:
    """Offsets, turned by a random angle."""
    angle = uniform(0, 2 * torch.pi)
    return angle.cos() * down + angle.sin() * across, angle.cos() * across - angle.sin() * down
