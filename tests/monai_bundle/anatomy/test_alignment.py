from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from monai_bundle.scripts.anatomy import template
from monai_bundle.scripts.anatomy.alignment import GOOD_MATCH, align
from monai_bundle.scripts.transforms.framing import find_head
from tests.datasets import bundle_cli, configs
from tests.studies import LESION_CENTER_MM, SAMPLES, healthy_volume, some_slices, tumor_volume

LANDMARKS_MM = np.array([[0, 0, 0], [50, 0, 0], [0, -60, 10], [0, 50, -50], [-30, 20, 40]], float)


def aligned(volume):
    return align(find_head(volume))


@pytest.mark.parametrize("volume", [healthy_volume, tumor_volume])
def test_the_sample_heads_match_and_lie_upright(volume):
    alignment = aligned(volume())
    assert alignment.match > GOOD_MATCH and alignment.is_upright


def test_the_tumor_lies_within_the_brain_and_the_air_does_not():
    tumor_mm, air_mm = aligned(tumor_volume()).depth_mm(
        np.array([LESION_CENTER_MM, np.add(LESION_CENTER_MM, (70, 0, 0))])
    )
    assert tumor_mm > 5 and air_mm < -15


@settings(max_examples=6)
@given(degrees=st.integers(-25, 25), shift_mm=st.integers(-15, 15))
def test_the_alignment_follows_a_head_that_nods_and_slides(degrees, shift_mm):
    volume = healthy_volume(3)
    pixels = np.pad(volume.pixels[:, ::3, ::3], 8)
    positions_mm = np.arange(len(pixels))[:, None] * [0.0, 0, 3]
    still = replace(
        volume, pixels=pixels, spacing_mm=(3.0, 3.0), positions_mm=positions_mm, images=(None,) * len(pixels)
    )
    nodded = ndimage.rotate(pixels, degrees, (0, 1), reshape=False, order=1)
    moved = replace(still, pixels=nodded, positions_mm=positions_mm + np.array([shift_mm, 0, 0]))
    middle_mm, cos, sin = np.array(still.center_mm), np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    nod = np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])
    expected_mm = (aligned(still).in_head(LANDMARKS_MM) - middle_mm) @ nod.T + middle_mm + (shift_mm, 0, 0)
    assert np.linalg.norm(aligned(moved).in_head(LANDMARKS_MM) - expected_mm, axis=1).max() < 8  # two voxels


def test_a_slab_is_placed_where_it_lay_in_the_head():
    whole = healthy_volume()
    slab = aligned(some_slices(whole, slice(6, 22)))
    assert np.linalg.norm(slab.center_mm - aligned(whole).center_mm) < 5


def test_a_template_made_anew_from_the_samples_resembles_the_shipped_one(tmp_path):
    bundle_cli("run", "average_heads", *configs("train"), "--dataset_dir", SAMPLES)
    shipped = template.read_template()
    with np.load(tmp_path / "template.npz") as made:
        brain = made["depth_mm"] > 0
        correlations = np.corrcoef(made["appearances"][:, brain], shipped.appearances[:, brain])[:2, 2:]
    assert correlations.max(1).min() > 0.6
