from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from monai_bundle.scripts.analysis.regions import blend_slices
from monai_bundle.scripts.evaluation.perturbations import PERTURBATIONS, mirror
from monai_bundle.scripts.labels import TUMOR_MAP, Classes
from monai_bundle.scripts.pipeline.series import assess_volume
from monai_bundle.scripts.pipeline.verdict import conclude
from monai_bundle.scripts.volumes.files import read_image_file
from monai_bundle.scripts.volumes.volume import regular_volume
from tests.studies import (
    LESION_CENTER_MM,
    fruit_volume,
    healthy_volume,
    phantom_volume,
    some_slices,
    tumor_volume,
    with_ball,
)


def verdict(analyzer, *volumes):
    return conclude([assess_volume(volume, analyzer) for volume in volumes])


def lesion(analyzer, volume):
    assessment = assess_volume(volume, analyzer)
    conclusion = conclude([assessment])
    assert conclusion.verdict == "tumor_suspected"
    return conclusion.findings[0]


def as_itk(volume):
    image = sitk.GetImageFromArray(volume.pixels)
    image.SetSpacing([*volume.spacing_mm[::-1], volume.axes[2].spacing_mm])
    image.SetOrigin(volume.positions_mm[0].tolist())
    return image


def test_the_glioblastoma_is_boxed_on_the_left(analyzer):
    volume = tumor_volume()
    found = lesion(analyzer, volume)
    column, row = (np.array(LESION_CENTER_MM) - volume.positions_mm[0])[:2] / volume.spacing_mm
    left, top, right, bottom = found.box
    assert left < column < right and top < row < bottom
    assert abs(volume.positions_mm[found.slice_index, 2] - LESION_CENTER_MM[2]) < 14
    assert (found.side, found.tumor_type) == ("left", "glioma")
    assert 40 < found.size_mm < 110


@pytest.mark.parametrize("slice_mm", [1, 2, 3, 5, 6])
def test_the_healthy_head_is_cleared_at_any_thickness(analyzer, slice_mm):
    result = verdict(analyzer, healthy_volume(slice_mm))
    assert (result.verdict, result.contrast_seen) == ("no_tumor_detected", False)


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_perturbations_change_no_verdict(analyzer, name):
    assert verdict(analyzer, PERTURBATIONS[name](healthy_volume(2))).verdict == "no_tumor_detected"
    if changed := PERTURBATIONS[name](tumor_volume()):
        assert lesion(analyzer, changed).side == ("right" if name == "mirrored" else "left")


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_the_side_is_the_patients_however_the_pixels_are_stored(analyzer, turns):
    volume = tumor_volume()
    row, column = volume.row_direction, volume.column_direction
    for _ in range(turns):
        row, column = column, -row
    stored = replace(
        volume, pixels=np.rot90(volume.pixels, turns, (1, 2)).copy(), row_direction=row, column_direction=column
    )
    found = lesion(analyzer, stored)
    assert found.side == "left"
    assert found.score == pytest.approx(lesion(analyzer, volume).score, abs=0.01)


def test_an_oblique_or_turned_head_keeps_its_side(analyzer):
    volume = tumor_volume()
    oblique = Rotation.from_euler("xyz", (25, 10, -20), degrees=True).as_matrix()[::-1]
    assert lesion(analyzer, regular_volume(volume.pixels, (6.5, *volume.spacing_mm), oblique)).side == "left"
    for degrees in (-35, 35):
        turned = replace(volume, pixels=ndimage.rotate(volume.pixels, degrees, (1, 2), order=1))
        assert (lesion(analyzer, turned).side, lesion(analyzer, mirror(turned)).side) == ("left", "right")


def test_non_square_pixels_give_the_same_finding(analyzer):
    volume = tumor_volume()
    squeezed = replace(
        volume, pixels=volume.pixels[:, ::2].copy(), spacing_mm=(2 * volume.spacing_mm[0], volume.spacing_mm[1])
    )
    assert lesion(analyzer, squeezed).size_mm == pytest.approx(lesion(analyzer, volume).size_mm, rel=0.1)


@pytest.mark.parametrize(("orientation", "suffix"), [("LPS", ".nii.gz"), ("RAS", ".nii"), ("PIR", ".nrrd")])
def test_nifti_and_nrrd_give_the_dicom_finding(analyzer, tmp_path, orientation, suffix):
    sitk.WriteImage(sitk.DICOMOrient(as_itk(tumor_volume()), orientation), tmp_path / f"head{suffix}")
    found, expected = lesion(analyzer, read_image_file(tmp_path / f"head{suffix}")), lesion(analyzer, tumor_volume())
    assert found.side == "left"
    assert found.score == pytest.approx(expected.score, abs=0.01)
    np.testing.assert_allclose(found.center_mm, expected.center_mm, atol=2)


def resliced(volume, plane, slice_mm):
    fine = ndimage.zoom(volume.pixels[:, ::2, ::2], (6.5 / 1.5625, 1, 1), order=1)
    step = round(slice_mm / 1.5625)
    order, directions = {
        "sagittal": ((2, 0, 1), [[1, 0, 0], [0, 0, 1], [0, 1, 0]]),
        "coronal": ((1, 0, 2), [[0, 1, 0], [0, 0, 1], [1, 0, 0]]),
    }[plane]
    return regular_volume(
        fine.transpose(order)[::step],
        (step * 1.5625, 1.5625, 1.5625),
        np.array(directions, float),
        volume.positions_mm[0],
    )


@pytest.mark.parametrize(("plane", "slice_mm"), [("sagittal", 1.5), ("sagittal", 5), ("coronal", 5)])
def test_other_planes_give_the_same_single_finding(analyzer, plane, slice_mm):
    other = resliced(tumor_volume(), plane, slice_mm)
    assert lesion(analyzer, other).side == "left"
    assert len(verdict(analyzer, tumor_volume(), other).findings) == 1


def test_half_a_sagittal_series_keeps_its_side(analyzer):
    sagittal = resliced(tumor_volume(), "sagittal", 5)
    assert lesion(analyzer, some_slices(sagittal, slice(23, None))).side == "left"


@pytest.mark.parametrize(
    "kept",
    [slice(0, 30), slice(0, 44), slice(28, None), slice(None, None, 2), [*range(25), *range(29, 60)]],
    ids=["lower half", "no top", "upper half", "every other slice", "a gap of 15 mm"],
)
def test_part_of_a_head_earns_no_negative(analyzer, kept):
    result = verdict(analyzer, some_slices(replace(healthy_volume(3), declared_spacing_mm=3), kept))
    assert result.verdict == "indeterminate"
    assert "whole brain" in result.reason


def test_one_missing_thin_slice_is_stated_and_precludes_nothing(analyzer):
    assessment = analyzer(some_slices(healthy_volume(3), [*range(30), *range(31, 60)]))
    assert assessment.reason == "about 1 slice(s) missing, with a gap of up to 6.0 mm"
    assert conclude([assessment]).verdict == "no_tumor_detected"


def test_a_small_field_series_precludes_a_negative(analyzer):
    slab = some_slices(healthy_volume(3), slice(12, 24))
    assert verdict(analyzer, healthy_volume(), slab).verdict == "indeterminate"


def test_only_the_pixels_admit_a_series(analyzer):
    head = tumor_volume()
    rng = np.random.default_rng(0)
    before = np.minimum(
        ndimage.shift(head.pixels, (0, 0.5, 0.5), order=1), 1.6 * np.median(head.pixels[head.pixels > 200])
    )
    skull_stripped = ndimage.binary_erosion(ndimage.binary_fill_holes(head.pixels[12] > 100), iterations=22)
    coarse = (head.pixels * skull_stripped)[8:20].reshape(12, 64, 4, 64, 4).mean((2, 4))
    for name, volume in {
        "phantom": phantom_volume(),
        "mask": replace(head, pixels=(head.pixels > 600).astype(np.float32)),
        "noise": replace(head, pixels=rng.random(head.pixels.shape, np.float32)),
        "blank": replace(head, pixels=np.zeros_like(head.pixels)),
        "subtraction": replace(
            head, pixels=(head.pixels - before + rng.normal(0, 12, before.shape)).clip(0).astype(np.float32)
        ),
        "perfusion map": regular_volume(np.abs(coarse * rng.normal(1, 0.15, coarse.shape)), (6.5, 3.1, 3.1)),
    }.items():
        assert verdict(analyzer, volume).verdict == "not_analyzed", name


@pytest.mark.parametrize(("kind", "radius_mm"), [("orange", 40), ("orange", 80), ("onion", 28), ("cabbage", 85)])
def test_a_fruit_is_not_analyzed_even_if_the_detector_takes_it_for_a_brain(analyzer, monkeypatch, kind, radius_mm):
    monkeypatch.setattr("monai_bundle.scripts.analysis.admission.refuse_content", lambda *_: None)
    monkeypatch.setattr("monai_bundle.scripts.analysis.admission.check_size", lambda *_: None)
    result = verdict(analyzer, fruit_volume(kind, radius_mm))
    assert result.verdict == "not_analyzed" and "anatomy of a head" in result.reason


def beside_the_tumor(center_mm, diameter_mm):
    volume = tumor_volume()
    tissue = np.median(volume.pixels[12, 100:156, 80:120])
    return with_ball(volume, center_mm, diameter_mm, 1.8 * tissue)


@pytest.mark.parametrize("center_mm", [(-28, -20, 32), (-25, 55, 20), (-22, 52, -35)])
def test_a_metastasis_of_10_mm_is_a_finding_of_its_own_and_withholds_the_type(analyzer, center_mm):
    result = verdict(analyzer, beside_the_tumor(center_mm, 10))
    assert ([finding.side for finding in result.findings], result.tumor_type) == (["left", "right"], None)
    assert np.linalg.norm(np.subtract(result.findings[1].center_mm, center_mm)) < 7
    assert result.findings[1].size_mm == pytest.approx(10, abs=3)


def test_a_marker_on_the_scalp_is_no_finding(analyzer):
    result = verdict(analyzer, beside_the_tumor((-78, 10, 25), 10))
    assert (len(result.findings), result.other_areas) == (1, ())


def test_nan_from_the_model_is_not_analyzed(analyzer, monkeypatch):
    detector = analyzer.networks.detector
    monkeypatch.setattr(analyzer.networks, "detector", lambda images: [part * torch.nan for part in detector(images)])
    result = verdict(analyzer, healthy_volume())
    assert (result.verdict, result.score, result.out_of_scope) == ("not_analyzed", None, False)


@pytest.mark.parametrize(("sure_threshold", "expected"), [(1.0, "indeterminate"), (0.85, "tumor_suspected")])
def test_a_veto_never_gives_a_negative_and_yields_to_a_sure_detection(analyzer, monkeypatch, sure_threshold, expected):
    monkeypatch.setattr(analyzer.networks, "classifier", lambda crops: [torch.tensor([[0.0, 0, 0, 20]] * len(crops))])
    calibration = replace(analyzer.calibration, sure_threshold=sure_threshold, small_lesion_logit=None)
    monkeypatch.setattr(analyzer, "calibration", calibration)
    assert verdict(analyzer, tumor_volume()).verdict == expected


def test_a_lesion_on_the_last_slice_scores_no_higher_than_one_within_the_stack():
    logits = np.full((9, 1, 2), -8, np.float32)
    logits[0, 0, 0] = logits[4, 0, 1] = 1
    at_the_end, within = blend_slices(logits, np.arange(9) * 5.0).max((0, 1))
    assert at_the_end == pytest.approx(within)


def test_a_veto_dismisses_only_a_doubtful_area(analyzer, monkeypatch):
    monkeypatch.setattr(
        analyzer, "calibration", replace(analyzer.calibration, doubtful_threshold=0, suspected_threshold=0.99)
    )
    for logit, expected in ((-20.0, "indeterminate"), (20.0, "no_tumor_detected")):
        monkeypatch.setattr(analyzer.networks, "classifier", lambda _, logit=logit: [torch.tensor([[0, 0, 0, logit]])])
        assert verdict(analyzer, healthy_volume()).verdict == expected


def test_a_type_is_given_only_on_a_validated_sequence(analyzer, monkeypatch):
    monkeypatch.setattr(analyzer.networks, "classes", Classes(typed_sequences=("T2",)))
    assert lesion(analyzer, tumor_volume()).tumor_type is None


def test_a_type_is_withheld_unless_it_is_likely(analyzer, monkeypatch):
    monkeypatch.setattr(analyzer, "calibration", replace(analyzer.calibration, type_threshold=1.01))
    assert lesion(analyzer, tumor_volume()).tumor_type is None


def test_a_large_lesion_that_is_no_tumor_gives_indeterminate_with_its_place(analyzer, monkeypatch):
    detector = analyzer.networks.detector

    def seeing_no_tumor(images):
        maps, content = detector(images)
        maps[:, TUMOR_MAP] = -8
        return maps, content

    monkeypatch.setattr(analyzer.networks, "detector", seeing_no_tumor)
    monkeypatch.setattr(analyzer, "calibration", replace(analyzer.calibration, small_lesion_logit=None))
    result = verdict(analyzer, tumor_volume())
    assert (result.verdict, result.findings) == ("indeterminate", ())
    assert [(area.kind, area.side) for area in result.other_areas] == [("unlike_tumor", "left")]
