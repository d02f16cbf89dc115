"""Real lesions, shrunk and placed."""

import numpy as np
import pytest

from monai_bundle.scripts.datasets.entry import Entry
from monai_bundle.scripts.evaluation.placement import DIAMETERS_MM, SITES_PER_HEAD, place_lesions
from tests.datasets import lesion_mask, write_volume
from tests.studies import tumor_volume


def test_a_placed_lesion_has_its_stated_size_and_its_donors_contrast_and_lies_clear_of_the_tumor(tmp_path):
    ball = np.linalg.norm(np.indices((40, 40, 40)) - 20, axis=0) < 12
    donor, parts = (
        write_volume(tmp_path / f"{name}.nii", pixels, (1, 1, 1))
        for name, pixels in (("donor", 100.0 + 100 * ball), ("parts", 3.0 * ball))
    )
    host, mask = (
        write_volume(tmp_path / "host.nii", tumor_volume().pixels),
        write_volume(tmp_path / "mask.nii", lesion_mask()),
    )
    entries = [
        Entry(donor, "glioma", "val", "a", "a", parts=parts, sequence="T1c", has_skull=False),
        Entry(host, "glioma", "val", "b", "b", mask=mask, sequence="T1c"),
    ]
    placed = list(place_lesions(entries))
    assert [diameter_mm for _, diameter_mm, _, _ in placed] == list(DIAMETERS_MM) * SITES_PER_HEAD
    for _, diameter_mm, volume, lesion in placed:
        before = tumor_volume().pixels
        added_mm3 = (volume.pixels - before).sum() / np.median(before[lesion]) * 0.78 * 0.78 * 6.5
        assert np.cbrt(6 * added_mm3 / np.pi) == pytest.approx(diameter_mm, rel=0.15)
        assert not (lesion & (lesion_mask() > 0)).any()
