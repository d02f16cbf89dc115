"""The papers' preprocessing as MONAI transforms. All work on any device, over the last two axes of a batch."""

from functools import reduce

import torch
from monai.transforms import Transform
from torch import Tensor
from torch.nn import functional

LEVELS = 256


class WienerSmooth(Transform):
    """MPFAN's denoising: the local adaptive Wiener filter, then Gaussian smoothing (none if ``sigma`` is 0).

    Equal to ``scipy.signal.wiener`` and ``scipy.ndimage.gaussian_filter``, except that a flat region keeps its
    value where SciPy's Wiener filter can give NaN.
    """

    def __init__(self, window: int = 3, sigma: float = 0.5) -> None:
        self.window = window
        self.sigma = sigma

    def __call__(self, data: Tensor) -> Tensor:
        images = data.float().reshape(-1, 1, *data.shape[-2:])
        mean = self._local_mean(images)
        variance = self._local_mean(images * images) - mean * mean
        noise = variance.mean((2, 3), keepdim=True)
        images = mean + (images - mean) * (1 - noise / variance.clamp(min=1e-12)).clamp(0, 1)
        return (gaussian_smooth(images, self.sigma) if self.sigma else images).reshape(data.shape)

    def _local_mean(self, images: Tensor) -> Tensor:
        rows, columns = images.shape[-2:]
        padded = functional.pad(images, (self.window // 2,) * 4)
        down = reduce(torch.add, (padded[..., i : i + rows, :] for i in range(self.window)))
        return reduce(torch.add, (down[..., i : i + columns] for i in range(self.window))) / self.window**2


def gaussian_smooth(images: Tensor, sigma: float) -> Tensor:
    """Smooth the last two axes, repeating the edge. As two matrix products it is far faster than a convolution."""

    def matrix(size: int) -> Tensor:
        radius = int(4 * sigma + 0.5)
        offsets = torch.arange(-radius, radius + 1, device=images.device)
        kernel = torch.softmax(-0.5 * (offsets / sigma) ** 2, dim=0)
        sources = (torch.arange(size, device=images.device)[:, None] + offsets).clamp(0, size - 1)
        return images.new_zeros(size, size).scatter_add_(1, sources, kernel.expand(size, -1))

    return matrix(images.shape[-2]) @ images @ matrix(images.shape[-1]).T


class Clahe(Transform):
    """PCNN's contrast-limited adaptive histogram equalization of values from 0 to 1, as OpenCV's on 8 bits."""

    def __init__(self, clip_limit: float = 2.0, tiles: int = 8) -> None:
        self.clip_limit = clip_limit
        self.tiles = tiles

    def __call__(self, data: Tensor) -> Tensor:
        rows, columns = data.shape[-2:]
        levels = (data.reshape(-1, rows, columns).clamp(0, 1) * (LEVELS - 1)).round()
        padded = levels
        if rows % self.tiles or columns % self.tiles:
            padding = (0, self.tiles - columns % self.tiles, 0, self.tiles - rows % self.tiles)
            padded = functional.pad(levels, padding, mode="reflect")
        tile_rows, tile_columns = padded.shape[1] // self.tiles, padded.shape[2] // self.tiles
        tables = self._tables(padded.long(), tile_rows, tile_columns).flatten(1)
        above, below, downward = self._neighbors(rows, tile_rows, data.device)
        left, right, rightward = self._neighbors(columns, tile_columns, data.device)
        indices = levels.long()

        def look_up(tile_row: Tensor, tile_column: Tensor) -> Tensor:
            start = (tile_row[:, None] * self.tiles + tile_column) * LEVELS
            return tables.gather(1, (indices + start).flatten(1)).view_as(levels)

        upper = torch.lerp(look_up(above, left), look_up(above, right), rightward)
        lower = torch.lerp(look_up(below, left), look_up(below, right), rightward)
        return (torch.lerp(upper, lower, downward[:, None]).round() / (LEVELS - 1)).reshape(data.shape)

    def _tables(self, levels: Tensor, tile_rows: int, tile_columns: int) -> Tensor:
        area = tile_rows * tile_columns
        tiles = levels.view(-1, self.tiles, tile_rows, self.tiles, tile_columns).transpose(2, 3).reshape(-1, area)
        counts = tiles.new_zeros(len(tiles), LEVELS).scatter_add_(1, tiles, tiles.new_ones(1).expand_as(tiles))
        clipped = counts.clamp(max=max(int(self.clip_limit * area / LEVELS), 1))
        excess = area - clipped.sum(1, keepdim=True)
        # The excess is shared out evenly, and its remainder over bins at equal steps.
        remainder = excess % LEVELS
        step = LEVELS // remainder.clamp(min=1)
        extra_so_far = torch.minimum(torch.arange(LEVELS, device=levels.device) // step + 1, remainder)
        cumulative = (clipped + excess // LEVELS).cumsum(1) + extra_so_far
        return (cumulative * ((LEVELS - 1) / area)).round().view(len(levels), -1, LEVELS)

    def _neighbors(self, size: int, tile_size: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        position = torch.arange(size, device=device) / tile_size - 0.5
        first = position.floor().long()
        return first.clamp(min=0), (first + 1).clamp(max=self.tiles - 1), position - first
