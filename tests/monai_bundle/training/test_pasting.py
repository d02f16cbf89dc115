import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from monai_bundle.scripts.training import pasting
from monai_bundle.scripts.training.detector_loss import slice_errors
from monai_bundle.scripts.training.drawing import radius_in
from monai_bundle.scripts.training.small_lesion_data import SmallLesionLoss

CEREBRUM = (112.0, 112.0, 85.0, 65.0)
BRAIN = 0.4 * (radius_in(CEREBRUM) < 1.1)
DISC = (radius_in((90, 140, 20, 20)) < 1).float()


@given(diameter=st.floats(7, 50), row=st.floats(75, 150), column=st.floats(80, 145), contrast=st.floats(0.5, 2.2))
def test_a_pasted_mass_has_the_place_size_and_signal_asked_for(diameter, row, column, contrast):
    torch.manual_seed(0)
    layers, patch = torch.stack([BRAIN, 0 * BRAIN, 0 * BRAIN]), pasting.donor_patch(0.9 * DISC[None], DISC[None])
    pasting.paste_mass(layers, torch.tensor([row, column]), patch, diameter, 0.4, contrast, edema=1)
    mask = layers[1] > 0.5
    assert mask.nonzero().float().mean(0).tolist() == pytest.approx([row, column], abs=1)
    assert 2 * (mask.sum() / torch.pi).sqrt() == pytest.approx(diameter, abs=1.5)
    assert layers[0, round(row), round(column)] == pytest.approx(0.4 * contrast, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_a_pasted_infarct_keeps_its_territory_and_is_bright_on_t2(seed):
    torch.manual_seed(seed)
    image, mask = pasting.paste_infarct(BRAIN, CEREBRUM, "T2", BRAIN + 0.3 * DISC, DISC, CEREBRUM)
    assert (mask - DISC).abs().max() < 0.01
    assert image[mask > 0.5].mean() > 0.5


def test_finding_one_small_lesion_does_not_excuse_missing_another():
    covered, logits = torch.zeros(1, 10, 10), torch.full((1, 1, 10, 10), -10.0)
    covered[0, 2, 2] = covered[0, 7, 7] = 0.5
    label = {"covered": covered, "ignored": torch.zeros(1, 10, 10, dtype=torch.bool)}
    logits[0, 0, 2, 2] = 10
    assert SmallLesionLoss()(logits, label) > 5
    logits[0, 0, 7, 7] = 10
    assert SmallLesionLoss()(logits, label) < 0.1


def test_a_false_alarm_beside_a_found_tumor_makes_a_slice_hard():
    target, maps = torch.zeros(2, 29, 29), torch.full((2, 5, 29, 29), -10.0)
    target[:, 5, 5], maps[:, 0, 5, 5], maps[1, 0, 20, 20:22] = 1, 10, 10
    assert slice_errors((maps, None), {"map": target}).tolist() == pytest.approx([0, 1], abs=0.01)
