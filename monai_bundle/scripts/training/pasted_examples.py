"""Which lesions are pasted into which heads."""

from collections.abc import Callable, Sequence
from math import log

import torch
from torch import Tensor

from . import augment, pasting
from .donors import Donors, is_donor
from .examples import Example, as_example, from_another_source
from .sampling import Sampler
from .slice_cache import Pool, Slice

DONOR_SEQUENCES = {"T1": ("T1", "T1c"), "T1c": ("T1c",), "T2": ("T2",), "FLAIR": ("FLAIR",)}
"""For a host's sequence, those whose lesions may be pasted in. Healthy heads have no post-contrast series."""
ENHANCING_DIAMETER_PIXELS = (7.0, 32.0)
ENHANCING_CONTRAST = (1.22, 2.2)
MOST_ENHANCING_LESIONS = 8
MASS_DIAMETER_PIXELS = (16.0, 52.0)
MASS_CONTRASTS = {"T1": (0.55, 0.9), "T1c": (1.25, 2.2), "T2": (1.25, 2.4), "FLAIR": (1.3, 2.0), None: (1.3, 2.2)}
EDEMA_CONTRASTS = {"T1": (0.7, 0.9), "T1c": (0.7, 0.9), "T2": (1.4, 2.0), "FLAIR": (1.3, 1.8)}
"""The signal of a pasted tumor and its edema relative to the tissue around them, by the host's sequence."""
IN_VENTRICLE_CONTRAST = (0.85, 1.35)
"""Where it takes the place of fluid, even a mass with the brain's own signal shows."""
BRIGHTEST_MASS = 1.25
STRIPPED_CEREBRUM = (112.0, 112.0, 92.0, 70.0)
STRIPPED_SURFACE = (112.0, 112.0, 100.0, 78.0)
"""Ellipses inside the brain and near its surface, on a framed axial picture without a skull."""


class PastedExamples:
    """``makers`` has each kind that the data allows."""

    def __init__(self, slice_cache: Sequence[Slice], sampler: Callable[[Callable[[Slice], bool]], Sampler]) -> None:
        self.slice_cache = slice_cache

        def of_sequences(belongs: Callable[[Slice], bool], *sequences: str) -> Sampler:
            return sampler(lambda item: item.entry.sequence in sequences and belongs(item))

        self.donors = {host: of_sequences(is_donor, *allowed) for host, allowed in DONOR_SEQUENCES.items()}
        self.masses = Donors(slice_cache)
        self.strokes = of_sequences(_is_stroke, "FLAIR")

        self.hosts = sampler(lambda item: _is_host(item) and bool(self.donors.get(item.entry.sequence or "")))
        self.infarct_hosts = of_sequences(_is_infarct_host, "T2", "FLAIR")
        self.old_hosts = of_sequences(lambda item: item.pool == Pool.STRIPPED_PICTURE_CLEAR, "FLAIR")
        self.mass_hosts = sampler(lambda item: _has_sites(item) and item.mask is None and item.entry.has_skull)
        self.t1_hosts = of_sequences(_has_sites, "T1", "T1c")
        self.t1c_hosts = of_sequences(lambda item: _has_sites(item) and item.entry.has_skull, "T1c") or self.t1_hosts

        kinds = {
            "pasted": (self._pasted, self.hosts),
            "pasted_other": (self._infarct, self.infarct_hosts and self.strokes),
            "pasted_into_old": (self._pasted_into_old, self.old_hosts and self.donors["FLAIR"]),
            "small_enhancing": (self._small_enhancing, self.t1_hosts and self.masses.round_tumors),
            "mass": (self._mass, self.mass_hosts and self.masses.round_tumors),
        }
        self.makers: dict[str, Callable[[], Example]] = {name: make for name, (make, has) in kinds.items() if has}

    def _pasted(self) -> Example:
        """A real tumor with its edema."""
        host = self.slice_cache[self.hosts.draw()]
        assert host.cerebrum and host.entry.sequence
        donor = as_example(self.slice_cache, self.donors[host.entry.sequence].draw())
        # Small lesions are made only of enhancing ones: on T2 and FLAIR they would be white matter spots.
        scale = augment.uniform(0.3 if donor.content == ("T1c",) else 0.55, 1.1)
        sham = bool(augment.chance(0.2))
        image, mask = pasting.paste_lesion(host.image / 255, host.cerebrum, donor.image, donor.layers[1], scale, sham)
        return from_another_source(_with_tumor(image, mask, DONOR_SEQUENCES[host.entry.sequence]), host)

    def _pasted_into_old(self) -> Example:
        """A tumor in the head of a stroke patient."""
        host, donor = self.slice_cache[self.old_hosts.draw()], as_example(self.slice_cache, self.donors["FLAIR"].draw())
        scale, sham = augment.uniform(0.7, 1.2), bool(augment.chance(0.15))
        image, mask = pasting.paste_lesion(
            host.image / 255, STRIPPED_CEREBRUM, donor.image, donor.layers[1], scale, sham
        )
        return from_another_source(_with_tumor(image, mask, host.content), host)

    def _infarct(self) -> Example:
        """A stroke in the head of a tumor patient or a volunteer."""
        host, donor = self.slice_cache[self.infarct_hosts.draw()], as_example(self.slice_cache, self.strokes.draw())
        assert host.cerebrum and host.entry.sequence
        image, mask = pasting.paste_infarct(
            host.image / 255, host.cerebrum, host.entry.sequence, donor.image, donor.layers[2], STRIPPED_SURFACE
        )
        return from_another_source(Example(torch.stack([image, torch.zeros_like(mask), mask]), host.content), host)

    def _small_enhancing(self) -> Example:
        """Several, as metastases come, and also beside a real tumor: finding one must not hide the next."""
        index = (self.t1c_hosts if augment.chance(0.75) else self.t1_hosts).draw()
        host, layers = self.slice_cache[index], as_example(self.slice_cache, index).layers
        assert host.sites is not None and host.entry.sequence
        smallest, largest = ENHANCING_DIAMETER_PIXELS
        for _ in range(int(augment.uniform(1, min(MOST_ENHANCING_LESIONS, len(host.sites) / 40) + 1.01))):
            diameter_pixels = float((log(smallest) + log(largest / smallest) * augment.uniform(0, 1) ** 1.3).exp())
            center = _random_site(host.sites)
            if not _around(layers[1], center, diameter_pixels / 2 + 10).any():
                tissue = float(_around(layers[0], center, diameter_pixels / 2 + 3).median())
                self._add_mass(layers, center, diameter_pixels, tissue, "T1c", ENHANCING_CONTRAST)
        return from_another_source(Example(layers, DONOR_SEQUENCES[host.entry.sequence], slice_index=index), host)

    def _mass(self) -> Example:
        """A round tumor of any signal, often in the midline or a ventricle. It stands for kinds that the data lacks."""
        index = self.mass_hosts.draw()
        host, layers = self.slice_cache[index], as_example(self.slice_cache, index).layers
        assert host.sites is not None
        sequence, sites = host.entry.sequence, host.sites.long()
        center = _random_site(host.sites)
        if augment.chance(0.45):
            center = sites.float().mean(0) + torch.randn(2) * torch.tensor([16.0, 8.0])
        nearest = sites[(sites - center).square().sum(1).argsort()[:60]]
        tissue = float(layers[0][nearest[:, 0], nearest[:, 1]].median())
        if sequence == "T1c" and augment.chance(0.3):  # not every tumor enhances
            sequence = "T1"
        diameter_pixels = float(augment.uniform(*MASS_DIAMETER_PIXELS))
        center, contrasts = center.clamp(20, 204), MASS_CONTRASTS[sequence]
        unlike_tissue = (_around(layers[0], center, diameter_pixels / 3) / max(tissue, 0.05) - 1).abs() > 0.35
        if unlike_tissue.float().mean() > 0.35 and augment.chance(0.6):
            contrasts = IN_VENTRICLE_CONTRAST
        self._add_mass(layers, center, diameter_pixels, tissue, sequence, contrasts)
        return from_another_source(Example(layers, host.content), host)

    def _add_mass(
        self,
        layers: Tensor,
        center: Tensor,
        diameter_pixels: float,
        tissue: float,
        sequence: str | None,
        contrasts: tuple[float, float],
    ) -> None:
        contrast, edema = float(augment.uniform(*contrasts)), 1.0
        if sequence and augment.chance(0.25):
            edema = float(augment.uniform(*EDEMA_CONTRASTS[sequence]))
        if tissue * contrast > BRIGHTEST_MASS:  # or it would be lost in the white of a brightly windowed picture
            layers[0] *= BRIGHTEST_MASS / (tissue * contrast)
            tissue = BRIGHTEST_MASS / contrast
        patch = self.masses.patch(sequence, diameter_pixels, contrast)
        pasting.paste_mass(layers, center, patch, diameter_pixels, max(tissue, 0.05), contrast, edema)


def _with_tumor(image: Tensor, mask: Tensor, content: tuple[str, ...]) -> Example:
    return Example(torch.stack([image, mask, torch.zeros_like(mask)]), content)


def _random_site(sites: Tensor) -> Tensor:
    return sites[int(torch.randint(len(sites), ()))] + augment.uniform(-2, 2, 2)


def _around(layer: Tensor, center: Tensor, reach: float) -> Tensor:
    rows, columns = (slice(max(0, int(at - reach)), int(at + reach) + 1) for at in center.tolist())
    return layer[rows, columns]


def _is_host(item: Slice) -> bool:
    return item.pool in (Pool.HEALTHY, Pool.BESIDE_LESION) and item.cerebrum is not None


def _is_infarct_host(item: Slice) -> bool:
    """An axial slice near the ventricles, as the strokes' own are."""
    return _is_host(item) and item.cerebrum is not None and item.cerebrum[2] > 75 and item.cerebrum[3] > 52


def _has_sites(item: Slice) -> bool:
    return item.sites is not None and item.pool != Pool.PICTURE_UNMASKED


def _is_stroke(item: Slice) -> bool:
    return item.pool == Pool.LARGE_OTHER_LESION and item.entry.is_picture and not item.entry.has_skull
