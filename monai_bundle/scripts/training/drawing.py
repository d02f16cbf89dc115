"""Coordinates and shapes on a framed slice."""

import torch
from torch import Tensor
from torch.nn import functional

from ..transforms.framing import VIEW_PIXELS
from .augment import uniform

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
