"""Detection against size: real enhancing tumors, shrunk and set into post-contrast heads.

This works on volumes in three dimensions, and shares no code with the pasting in training, so that a flaw of either
shows in the result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from ..analysis.analyzer import Analyzer
from ..datasets.entry import Entry
from ..datasets.masks import Mask
from ..labels import CORE, ENHANCING
from ..pipeline.series import assess_volume
from ..volumes.volume import Floats, Volume

DIAMETERS_MM = (6, 10, 15, 20, 30)
"""Of a sphere with the lesion's volume."""
SITES_PER_HEAD = 3
MIN_ENHANCING_FRACTION = 0.6
MIN_DONOR_ML = 4.0
MIN_CONTRAST = 1.3
MAX_ELONGATION = 1.8
"""A donor's longest extent, relative to the diameter of a sphere with its volume."""
SUBSLICE_MM = 1.0
MIN_DEPTH_UNDER_SKIN_MM = 20.0
SITE_DEPTH_MM = (25.0, 140.0)
SKULL_BASE_DEPTH_MM = 95.0
"""Below the top of the head. From the skull base down, only the back half of the head is brain."""
CLEAR_OF_TUMOR_MM = 35.0


@dataclass(frozen=True)
class Donor:
    signal: Floats
    """Relative to that of the brain."""
    core: Floats
    spacing_mm: Floats
    center: Floats
    diameter_mm: float


@dataclass(frozen=True)
class Placement:
    entry: Entry
    diameter_mm: int
    is_found: bool


def measure_placements(analyzer: Analyzer, entries: Sequence[Entry]) -> list[Placement]:
    """Empty if the entries have no donor, which needs ``parts``, or no masked post-contrast head with a skull."""
    return [
        Placement(entry, diameter_mm, _is_found(analyzer, volume, lesion))
        for entry, diameter_mm, volume, lesion in place_lesions(entries)
    ]


def place_lesions(entries: Sequence[Entry]) -> Iterator[tuple[Entry, int, Volume, Mask]]:
    """Each head with one further lesion, for each site and size. The draws are always the same."""
    enhanced = [entry for entry in entries if entry.sequence == "T1c" and not entry.is_picture]
    donors = [donor for entry in enhanced if entry.parts and (donor := _read_donor(entry))]
    hosts = [entry for entry in enhanced if donors and entry.has_skull and (entry.mask or not entry.has_tumor)]
    random = np.random.default_rng(0)
    for entry in tqdm(hosts, "Placing lesions", disable=None):
        volume, tumor = entry.read()
        sites = _sites(volume, tumor) if volume.normal_axis == 2 else np.zeros((0, 3))
        for site in random.permutation(sites)[:SITES_PER_HEAD]:
            donor, between_slices = donors[random.integers(len(donors))], np.array([random.uniform(-0.5, 0.5), 0, 0])
            for diameter_mm in DIAMETERS_MM:
                yield entry, diameter_mm, *_insert(volume, donor, site + between_slices, diameter_mm)


def _is_found(analyzer: Analyzer, volume: Volume, lesion: Mask) -> bool:
    """By a suspected tumor whose mask touches the lesion."""
    index_of = {tuple(position): index for index, position in enumerate(volume.positions_mm.tolist())}
    return any(
        (finding.mask.to_array() & lesion[[index_of[section.position_mm] for section in finding.mask.slices]]).any()
        for finding in assess_volume(volume, analyzer).findings
        if finding.kind == "suspected"
    )


def _spacing_mm(volume: Volume) -> Floats:
    return np.array([volume.axes[volume.normal_axis].spacing_mm, *volume.spacing_mm])


def _read_donor(entry: Entry) -> Donor | None:
    """The largest piece of a tumor's core, if it is compact and plainly enhances."""
    volume, _ = entry.read()
    parts = entry.read_parts(volume)
    assert parts is not None
    pieces, count = ndimage.label(np.isin(parts, CORE))
    if not count:
        return None
    core, spacing_mm = pieces == np.bincount(pieces[pieces > 0]).argmax(), _spacing_mm(volume)
    volume_mm3, enhancing = core.sum() * spacing_mm.prod(), core & (parts == ENHANCING)
    if volume_mm3 < 1000 * MIN_DONOR_ML or enhancing.sum() < MIN_ENHANCING_FRACTION * core.sum():
        return None
    signal = volume.pixels / np.median(volume.pixels[(volume.pixels > 0.1 * volume.pixels.max()) & (parts == 0)])
    diameter_mm, indices = float(np.cbrt(6 * volume_mm3 / np.pi)), np.argwhere(core)
    is_compact = (np.ptp(indices, axis=0) * spacing_mm).max() < MAX_ELONGATION * diameter_mm
    if not is_compact or np.median(signal[enhancing]) < MIN_CONTRAST:
        return None
    return Donor(signal, core.astype(np.float32), spacing_mm, indices.mean(0), diameter_mm)


def _sites(volume: Volume, tumor: Mask | None) -> Floats:
    """The voxels of an axial volume that lie in even brain tissue, away from its own tumor."""
    pixels, spacing_mm = volume.pixels, _spacing_mm(volume)
    smooth = ndimage.gaussian_filter(pixels, (0, *(3 / spacing_mm[1:])))
    head = np.stack([ndimage.binary_fill_holes(image > 0.08 * np.percentile(pixels, 99.5)) for image in smooth])
    under_skin_mm = np.stack(
        [ndimage.distance_transform_edt(np.pad(one, 1), spacing_mm[1:])[1:-1, 1:-1] for one in head]
    )
    _, y, z = volume.axes
    depth_mm = (z.coordinates_mm[head.any((1, 2))].max() - z.coordinates_mm)[:, None, None]
    backward_mm = np.expand_dims(y.coordinates_mm, tuple({0, 1, 2} - {y.index}))
    is_behind = backward_mm > np.broadcast_to(backward_mm, head.shape)[head].mean()
    inside = (under_skin_mm > MIN_DEPTH_UNDER_SKIN_MM) & (depth_mm > SITE_DEPTH_MM[0]) & (depth_mm < SITE_DEPTH_MM[1])
    inside &= (depth_mm < SKULL_BASE_DEPTH_MM) | is_behind
    if not inside.any():
        return np.zeros((0, 3))
    brain = np.median(smooth[inside])
    roughness = ndimage.gaussian_filter(np.abs(pixels - smooth), (0, *(3 / spacing_mm[1:])))
    inside &= (np.abs(smooth / brain - 1) < 0.15) & (roughness < 0.08 * brain)
    if tumor is not None and tumor.any():
        inside &= ndimage.distance_transform_edt(~tumor, spacing_mm) > CLEAR_OF_TUMOR_MM
    return np.argwhere(inside).astype(float)


def _insert(volume: Volume, donor: Donor, site: Floats, diameter_mm: float) -> tuple[Volume, Mask]:
    """Each voxel averages the lesion over the whole thickness of its slice, as a scanner's does."""
    spacing_mm, shrink = _spacing_mm(volume), donor.diameter_mm / diameter_mm
    reach = np.ceil(diameter_mm * MAX_ELONGATION / 2 / spacing_mm) + 1
    low, high = np.maximum(site - reach, 0).astype(int), np.minimum(site + reach + 1, volume.pixels.shape).astype(int)
    box = tuple(map(slice, low, high))
    offsets_mm = (np.moveaxis(np.mgrid[box], 0, -1) - site) * spacing_mm
    layers = max(1, round(spacing_mm[0] / SUBSLICE_MM))
    within_voxel = list(product((np.arange(layers) + 0.5) / layers - 0.5, (-0.25, 0.25), (-0.25, 0.25)))
    covered, signal = np.zeros((2, *offsets_mm.shape[:3]))
    for offset in within_voxel:
        at = np.moveaxis(donor.center + (offsets_mm + offset * spacing_mm) * shrink / donor.spacing_mm, -1, 0)
        is_core = ndimage.map_coordinates(donor.core, at, order=1) > 0.5
        covered += is_core / len(within_voxel)
        signal += is_core * ndimage.map_coordinates(donor.signal, at, order=1) / len(within_voxel)
    pixels, lesion = volume.pixels.copy(), np.zeros(volume.pixels.shape, bool)
    tissue = np.median(pixels[box][round(site[0]) - low[0]])
    pixels[box] = pixels[box] * (1 - covered) + tissue * signal
    lesion[box] = covered > 0
    return replace(volume, pixels=pixels), lesion
