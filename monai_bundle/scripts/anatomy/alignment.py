"""Aligning the template with a head, by rotation, shift and a scale along each axis.

The search tries many poses on few points, and refines the best by Gauss-Newton steps. A head's sequence need not be
known, as its image is compared with the mixture of the template's appearances that fits best.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation
from scipy.stats import qmc
from torch.nn import functional

from ..transforms.framing import COARSE_MM, Head, Z
from ..volumes.volume import Floats
from .template import Points, blur, local_contrast, read_template

LEAST_MATCH = 0.25
"""Below this, a pose may be chance. See the model card for what heads and other objects reach."""
GOOD_MATCH = 0.42
"""A match from which no other pose is tried."""
SEARCH_POINTS = 400
LEAST_POINTS = 60
RADIUS_MM = 70.0
"""Turns and scales are measured as the shift that they cause this far from the center."""
VAULT_HEIGHT_MM = 90.0
USUAL_SCALE = 0.9
"""The template is larger than most heads."""
PRIOR_SPREAD_MM = np.repeat([30.0, 20.0, 5.0], 3)
INDEPENDENT_POINTS = 250
LONGEST_STEP_MM, SETTLED_MM = 6.0, 0.5
OVERSTEP = 1.8
"""Gauss-Newton steps fall short where the template explains only part of an image."""
UPRIGHT_DEGREES = 60.0


@dataclass(frozen=True)
class Search:
    """Poses that lie evenly between two corners. These give the center's shift from the top of the head to the left,
    back and top in millimeters, the pitch, roll and yaw in degrees, and the scales of width, length and height."""

    lowest: tuple[float, ...]
    highest: tuple[float, ...]
    poses: int


NEAR = Search((-2, -6, -88, -22, -2, -5, 0.86, 0.86, 0.84), (2, 8, -58, 22, 2, 5, 0.95, 0.95, 0.95), poses=128)
WIDE = Search((-6, -16, -98, -32, -8, -16, 0.8, 0.8, 0.76), (6, 20, -48, 32, 8, 16, 1.14, 1.12, 1.08), poses=4096)
SLAB = Search((-3, -12, -60, -30, -5, -10, 0.85, 0.85, 0.85), (3, 16, 45, 30, 5, 10, 0.96, 0.96, 0.96), poses=1024)
"""For a series that ends below the top of the head."""
HALF = Search((-40, -8, -90, -22, -4, -8, 0.86, 0.86, 0.84), (40, 10, -56, 22, 4, 8, 0.95, 0.95, 0.95), poses=1024)
"""For one that shows a single hemisphere."""
TILTS_DEGREES = [
    *((pitch, 0, 0) for pitch in (-40, 40)),
    *((0, roll, yaw) for roll in (-18, 0, 18) for yaw in (-39, -26, -13, 0, 13, 26, 39) if roll or yaw),
]


@dataclass(frozen=True)
class Alignment:
    matrix: Floats
    center_mm: Floats
    """A point of the template lies at ``matrix @ point + center_mm``, in the coordinates of the head's axes."""
    match: float = 0.0
    """The correlation of image and template deep within the head, lowered where only a part is shown."""

    def in_head(self, template_mm: Floats) -> Floats:
        return template_mm @ self.matrix.T + self.center_mm

    def depth_mm(self, points_mm: Floats) -> Floats:
        """How far points of the head lie within the brain. Negative outside."""
        template = read_template()
        template_mm = (points_mm - self.center_mm) @ np.linalg.inv(self.matrix).T
        voxels = (template_mm - template.origin_mm) / COARSE_MM
        return ndimage.map_coordinates(template.depth_mm, voxels.T, order=1, mode="nearest")

    @property
    def is_reliable(self) -> bool:
        """Whether a head was found, so that the pose means something."""
        return self.match >= LEAST_MATCH

    @property
    def is_upright(self) -> bool:
        """Whether the head lies about as its axes say."""
        cosines = self.matrix.diagonal() / np.linalg.norm(self.matrix, axis=0)
        return bool(cosines.min() > np.cos(np.radians(UPRIGHT_DEGREES)))


class Sampler:
    """An image on a head's coarse grid, with its gradient."""

    def __init__(self, head: Head, image: Floats) -> None:
        self.grids_mm = head.coarse_mm
        self.layers = torch.from_numpy(np.stack([image, *np.gradient(image, *head.coarse_mm)]).astype(np.float32))

    def at(self, points_mm: Floats, layers: int = 1) -> tuple[Floats, NDArray[np.bool_]]:
        """The layers' values, which are 0 outside the volume, and which points lie inside."""
        grid = np.empty(points_mm.shape, np.float32)
        for axis, grid_mm in enumerate(self.grids_mm):
            grid[:, 2 - axis] = np.interp(points_mm[:, axis], grid_mm, np.linspace(-1, 1, len(grid_mm)), 9, 9)
        values = functional.grid_sample(
            self.layers[None, :layers], torch.from_numpy(grid)[None, None, None], align_corners=True
        )
        return values[0, :, 0, 0].numpy(), grid.sum(1) < 4


def align(head: Head) -> Alignment:
    """The best pose that is found. For what is no head, its match is low."""
    best = Alignment(np.eye(3), head.bounds_mm.mean(1))
    if min(head.coarse.shape) < 2:
        return best
    contrast = local_contrast(head)
    sharp, blurred = Sampler(head, contrast), Sampler(head, blur(head, contrast, 4.0))
    for_search, for_refining, for_match = _template_points()
    for start in _starts(head, blurred, for_search):
        pose = _refine(_refine(start, blurred, for_search, steps=8), sharp, for_refining, steps=6)
        match = _match(pose, sharp, for_match)
        if match > best.match:
            best = Alignment(pose.matrix, pose.center_mm, match)
        if best.match >= GOOD_MATCH:
            break
    return best


@cache
def _template_points() -> tuple[Points, Points, Points]:
    """The search takes in the scalp. The match leaves out the brain's surface, as any round object has such an edge."""
    template = read_template()
    return template.points(-14, 1200, blur_voxels=1.0), template.points(-4, 2000), template.points(8, 6000)


def _starts(head: Head, image: Sampler, points: Points) -> Iterator[Alignment]:
    """Poses to refine, the likely ones first. The last are for a head that is turned against its axes."""
    is_tissue = head.mask & (head.coarse >= 0.5 * np.median(head.coarse[head.mask]))  # ghosts of motion are fainter
    indices = np.nonzero(is_tissue)
    tissue_mm = np.stack([grid_mm[index] for grid_mm, index in zip(head.coarse_mm, indices, strict=True)], axis=1)
    upright = np.eye(3)[None]
    tilted = Rotation.from_euler("xyz", TILTS_DEGREES, degrees=True).as_matrix()
    turned = [turn for turn in Rotation.create_group("O").as_matrix() if turn.trace() < 2.5]
    for search, turns, refined in (
        (NEAR, upright, 2),
        (WIDE, upright, 8),
        (NEAR, tilted, 4),
        (SLAB, upright, 4),
        (HALF, upright, 3),
        (NEAR, turned, 6),
    ):
        matrices, centers_mm = zip(*(_poses(search, tissue_mm, turn) for turn in turns), strict=True)
        yield from _best_poses(np.concatenate(matrices), np.concatenate(centers_mm), image, points, refined)


def _poses(search: Search, tissue_mm: Floats, turn: Floats) -> tuple[Floats, Floats]:
    """The search's matrices and centers, for a head whose left, back and top are the columns of ``turn``."""
    upright_mm = tissue_mm @ turn
    top_mm = np.percentile(upright_mm[:, Z], 99.7)
    vault_mm = upright_mm[upright_mm[:, Z] >= top_mm - VAULT_HEIGHT_MM]
    vertex_mm = np.append(vault_mm[:, :Z].mean(0), top_mm)
    shifts_mm, matrices = _relative_poses(search)
    return turn @ matrices, (vertex_mm + shifts_mm) @ turn.T


@cache
def _relative_poses(search: Search) -> tuple[Floats, Floats]:
    fractions = qmc.Sobol(len(search.lowest), scramble=False).random(search.poses)
    shifts_mm, degrees, scales = np.split(search.lowest + fractions * np.subtract(search.highest, search.lowest), 3, 1)
    return shifts_mm, Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scales[:, None]


def _best_poses(
    matrices: Floats, centers_mm: Floats, image: Sampler, points: Points, count: int
) -> Iterator[Alignment]:
    """Those that correlate best with any one appearance, and lie apart from each other."""
    positions_mm, appearances = points.positions_mm[:SEARCH_POINTS], points.values[:SEARCH_POINTS]
    posed_mm = positions_mm @ matrices.transpose(0, 2, 1).astype(np.float32) + centers_mm[:, None].astype(np.float32)
    values = image.at(posed_mm.reshape(-1, 3))[0].reshape(len(matrices), -1)
    correlations = (values @ (appearances / np.linalg.norm(appearances, axis=0))).max(1)
    correlations /= np.linalg.norm(values, axis=1) + 1e-3
    for _ in range(count):
        best = correlations.argmax()
        yield Alignment(matrices[best], centers_mm[best])
        correlations[np.linalg.norm(posed_mm[:, :20] - posed_mm[best, :20], axis=2).mean(1) < 16] = -np.inf


def _refine(pose: Alignment, image: Sampler, points: Points, steps: int) -> Alignment:
    """Lessen the fraction of the image's variance that the template leaves unexplained."""
    for _ in range(steps):
        layers, inside = image.at(pose.in_head(points.positions_mm), layers=4)
        values, gradients = layers[0, inside], layers[1:, inside].T @ pose.matrix
        if len(values) < LEAST_POINTS or not values.std():
            break
        arms = points.positions_mm[inside] / RADIUS_MM
        slopes = np.hstack([gradients, np.cross(arms, gradients), arms * gradients])  # by shift, turn and scale
        unexplained = _unexplained(np.column_stack([values, slopes]), points.values[inside])
        residuals, centered = unexplained[:, 0], values - values.mean()
        jacobian = unexplained[:, 1:] - np.outer(residuals, centered @ slopes / (centered @ centered))

        variance = residuals.var() + 1e-9
        weights = INDEPENDENT_POINTS / len(values) / (variance + residuals**2 / 4)  # a lesion's points count less
        scales = np.linalg.norm(pose.matrix, axis=0)
        from_usual_mm = np.append(np.zeros(6), RADIUS_MM * np.log(scales / USUAL_SCALE))
        hessian = (jacobian.T * weights) @ jacobian + np.diag(PRIOR_SPREAD_MM**-2)
        gradient = (jacobian.T * weights) @ residuals + from_usual_mm / PRIOR_SPREAD_MM**2
        step_mm = np.clip(-OVERSTEP * np.linalg.solve(hessian, gradient), -LONGEST_STEP_MM, LONGEST_STEP_MM)

        shift_mm, turn_mm, stretch_mm = step_mm.reshape(3, 3)
        rotation = pose.matrix / scales @ Rotation.from_rotvec(turn_mm / RADIUS_MM).as_matrix()
        pose = Alignment(rotation * scales * np.exp(stretch_mm / RADIUS_MM), pose.in_head(shift_mm))
        if np.abs(step_mm).max() < SETTLED_MM:
            break
    return pose


def _match(pose: Alignment, image: Sampler, points: Points) -> float:
    """No appearance may count negatively here, as their differences can mimic much."""
    (values,), inside = image.at(pose.in_head(points.positions_mm))
    values, appearances = values[inside], points.values[inside]
    if len(values) < LEAST_POINTS or not values.std():
        return 0.0
    _, residual = optimize.nnls(appearances - appearances.mean(0), values - values.mean())
    explained = max(0, 1 - residual**2 / len(values) / values.var())
    return float(np.sqrt(explained * min(1, inside.mean() / 0.7)))  # chance counts for more among fewer points


def _unexplained(values: Floats, appearances: Floats) -> Floats:
    """What is left after the best mixture of the appearances is taken away."""
    basis = np.column_stack([appearances, np.ones(len(appearances))])
    return values - basis @ np.linalg.solve(basis.T @ basis + 0.01 * np.eye(basis.shape[1]), basis.T @ values)
