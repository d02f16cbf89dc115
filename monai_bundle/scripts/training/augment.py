"""Random changes of a whole batch at once: what differs between scanners, and not between diagnoses."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ..transforms.filters import gaussian_smooth


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def chance(probability: float, *shape: int) -> Tensor:
    """Random booleans that are true with that probability."""
    return torch.rand(shape) < probability


def smooth_field(count: int, knots: int, size: int) -> Tensor:
    """Smooth random fields (count, size, size) with a spread of about 1."""
    stretch = functional.interpolate(torch.eye(knots)[None, None], (size, knots), mode="bicubic", align_corners=True)
    return stretch[0, 0] @ torch.randn(count, knots, knots) @ stretch[0, 0].T


def affine(layers: Tensor) -> Tensor:
    """Mirror, turn, zoom, shift and bend images (n, channels, size, size), all channels alike."""
    count, size = len(layers), layers.shape[-1]
    angle = torch.where(chance(0.07, count), uniform(-math.pi, math.pi, count), torch.randn(count) * 0.2)
    zoom = uniform(-0.2, 0.25, count).exp()
    stretch = uniform(-0.08, 0.08, count).exp()
    across = zoom * stretch * torch.where(chance(0.5, count), -1.0, 1.0)
    down = zoom / stretch
    line = (torch.arange(size) + 0.5) * (2 / size) - 1
    x, y = across[:, None, None] * line, down[:, None, None] * line[:, None]
    cos, sin = angle.cos()[:, None, None], angle.sin()[:, None, None]
    bend = smooth_field(2 * count, 5, size).view(2, count, size, size) * 0.025 + uniform(-0.1, 0.1, 2, count, 1, 1)
    grid = torch.stack([cos * x - sin * y + bend[0], sin * x + cos * y + bend[1]], dim=-1)
    return functional.grid_sample(layers, grid, align_corners=False)


def recontrast(images: Tensor) -> Tensor:
    """Pass each image through a random curve. Tissues change their order, so the sequence is no longer known."""
    knots = 7
    curve = (torch.linspace(0, 1, knots) + 0.22 * torch.randn(len(images), knots)).clamp(0.03, 1)
    curve[:, 0] = 0
    table = functional.interpolate(curve[:, None], 256, mode="linear", align_corners=True)[:, 0]
    return table.gather(1, (images.flatten(1) * 255).long().clamp(0, 255)).view_as(images)


def coarsen(image: Tensor, row_factor: float, column_factor: float) -> Tensor:
    """Lower the resolution by these factors, and keep the size."""
    size = image.shape[-1]
    small = functional.interpolate(
        image[None, None], (round(size / row_factor), round(size / column_factor)), mode="bilinear", antialias=True
    )
    return functional.interpolate(small, (size, size), mode="bilinear")[0, 0]


def coil_falloff(count: int, size: int) -> Tensor:
    """For some images, the loss of signal (as a logarithm) toward the center of an uncorrected surface coil array."""
    line = torch.linspace(-1, 1, size)
    down, across = torch.exp(-(((line - uniform(-0.3, 0.3, 2, count, 1)) / uniform(0.4, 0.9, 2, count, 1)) ** 2))
    return (down * uniform(0.4, 1.7, count, 1) * chance(0.15, count, 1))[:, :, None] * across[:, None]


def degrade(images: Tensor, coarsest: float = 2.6) -> Tensor:
    """Change resolution, sharpness, shading, brightness and noise of images (n, size, size) between 0 and 1."""
    count, size = len(images), images.shape[-1]
    images = images.clone()
    for image, draw in zip(images, torch.rand(count).tolist(), strict=True):
        if draw < 0.25:
            factor = float(uniform(1.2, coarsest))
            image.copy_(coarsen(image, factor * float(uniform(1, 1.4)), factor))
        elif draw < 0.45:
            image += uniform(0.4, 1.6) * (image - gaussian_smooth(image, float(uniform(0.8, 2.0))))
    images = images.clamp_(min=1e-4).log_().mul_(uniform(-0.35, 0.35, count, 1, 1).exp())
    shading = smooth_field(count, 3, size) * uniform(0, 0.22, count, 1, 1) + uniform(-0.25, 0.25, count, 1, 1)
    images = images.add_(shading - coil_falloff(count, size)).exp_()
    for image in (images[index] for index in chance(0.5, count).nonzero()[:, 0].tolist()):
        sigma = float(uniform(0.05, 0.25)) ** 2
        image.copy_(torch.hypot(image + sigma * torch.randn(size, size), sigma * torch.randn(size, size)))
    return images.clamp_(0, 1)


def gamma(images: Tensor) -> Tensor:
    """Change only the contrast and brightness of images (n, size, size) between 0 and 1."""
    exponent, gain = uniform(-0.25, 0.25, 2, len(images), 1, 1).exp()
    return images.clamp(min=1e-4).log_().mul_(exponent).exp_().mul_(gain)
