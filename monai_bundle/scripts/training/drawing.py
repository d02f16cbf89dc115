"""Coordinates and shapes on a framed slice."""

from math import cos, sin

import torch
from torch import Tensor
from torch.nn import functional

from ..transforms.framing import VIEW_PIXELS
from .augment import chance, uniform

Ellipse = tuple[float, float, float, float]
"""Center row and column, then the radii, in pixels."""
ROWS, COLUMNS = torch.meshgrid(*[torch.arange(float(VIEW_PIXELS))] * 2, indexing="ij")


def radius_in(ellipse: Ellipse) -> Tensor:
    """Each pixel's distance from the center, where that of the rim is 1."""
    row, column, row_radius, column_radius = ellipse
    return torch.hypot((ROWS - row) / row_radius, (COLUMNS - column) / column_radius)


def point_in(ellipse: Ellipse, reach: float) -> tuple[float, float]:
    """A random point within that fraction of the radii."""
    row, column, row_radius, column_radius = ellipse
    angle, distance = uniform(0, 2 * torch.pi), reach * uniform(0, 1).sqrt()
    return row + float(distance * angle.sin()) * row_radius, column + float(distance * angle.cos()) * column_radius


def sample(layers: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Square layers, interpolated at these coordinates."""
    grid = (torch.stack([columns, rows], dim=-1) + 0.5) * (2 / layers.shape[-1]) - 1
    return functional.grid_sample(layers[None], grid[None], align_corners=False)[0]


def random_crop(layers: Tensor, center: Tensor, size: int) -> Tensor:
    """A square around a row and column of the layers, mirrored, turned and zoomed at random."""
    angle, zoom = 0.35 * float(torch.randn(())), float(uniform(-0.18, 0.18).exp())
    line = (torch.arange(size) - (size - 1) / 2) * zoom
    down, across = line[:, None], -line if chance(0.5) else line
    rows = center[0] + cos(angle) * down + sin(angle) * across
    return sample(layers, rows, center[1] + cos(angle) * across - sin(angle) * down)
