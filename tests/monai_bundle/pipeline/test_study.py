"""From files as they really come to a study's verdict."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pydicom import uid
from scipy import ndimage

from monai_bundle.interface import SHIPPED, analyze_study, describe_bundle, gather, list_studies
from monai_bundle.scripts.evaluation.perturbations import halve_resolution
from monai_bundle.scripts.pipeline.analyzer import StudyAnalyzer
from monai_bundle.scripts.volumes.volume import regular_volume
from tests.studies import (
    changed,
    healthy,
    healthy_volume,
    phantom_volume,
    series,
    set_pixels,
    some_slices,
    tumor,
    tumor_volume,
    write,
)

NEGATIVE, UNSURE, FOUND = "no_tumor_detected", "indeterminate", "tumor_suspected"


@pytest.fixture(scope="module")
def analyze(analyzer, tmp_path_factory):
    """The plain healthy series is examined only once."""
    whole = StudyAnalyzer(analyzer, describe_bundle(SHIPPED))
    examine, results = whole.examine, {}
    whole.examine = lambda files: (
        results.get(files.content_digest) or results.setdefault(files.content_digest, examine(files))
    )

    def run(images):
        (study,) = list_studies(gather(write(images, tmp_path_factory.mktemp("study"))))
        return analyze_study(study.read(), whole).result

    return run


def mirrored_clear_half():
    """The post-contrast head with its right half in place of the left, which has the tumor."""
    pixels = tumor_volume().pixels
    return replace(tumor_volume(), pixels=np.concatenate([pixels[..., :124], pixels[..., 123::-1]], axis=2))


def test_each_kind_of_sequence_that_came_must_show_the_whole_brain(analyze):
    result = analyze(healthy() + series(some_slices(mirrored_clear_half(), slice(0, 13)), description="post"))
    assert result.verdict == UNSURE and "no post-contrast T1 series showed the whole brain" in result.reason
    assert analyze(healthy() + healthy(description="again", EchoTime=9)[10:30]).verdict == NEGATIVE


@pytest.mark.parametrize(
    "elements",
    [
        {"SeriesDescription": "T1 POST GAD METS SURVEY"},
        {"SeriesDescription": "localizer"},
        {"SeriesDescription": "AX after DWI"},
        {"BodyPartExamined": "LSPINE"},
        {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OT"},
    ],
    ids=str,
)
def test_free_text_body_part_and_class_never_overrule_the_pixels(analyze, elements):
    assert analyze(healthy() + changed(tumor(), **elements)).verdict == FOUND


@pytest.mark.parametrize(
    "doubt",
    [
        lambda: tumor(description="survey")[10:15],
        lambda: tumor(description="T1 post survey")[:4],
        lambda: tumor(SOPClassUID=uid.SecondaryCaptureImageStorage, ImagePositionPatient=...),
        lambda: tumor(PixelSpacing=[7.8, 7.8]),
        lambda: series(regular_volume(tumor_volume().pixels[:, 100:164, 160:224], (6.5, 0.8, 0.8)), description="crop"),
    ],
    ids=["a tumor on a short survey", "a T1 cut short", "captures with no position", "tenfold spacing", "a small crop"],
)
def test_what_may_be_a_structural_head_precludes_a_negative(analyze, doubt):
    assert analyze(healthy() + doubt()).verdict == UNSURE


def coarse(side, description):
    pixels = healthy_volume().pixels
    small = ndimage.zoom(pixels, (1, side / pixels.shape[1], side / pixels.shape[2]), order=1)
    return series(regular_volume(small, (5, 217 / side, 181 / side)), description=description)


def planning_picture(**elements):
    sagittal = regular_volume(
        healthy_volume(1).pixels[None, :, :, 90], (1, 1, 1), np.array([[1.0, 0, 0], [0, 0, 1], [0, 1, 0]])
    )
    return series(sagittal, SOPInstanceUID="1.2.3", **elements)


def exported_again(**elements):
    return [changed([image], SOPInstanceUID=f"1.2.{n}", **elements)[0] for n, image in enumerate(healthy()[12:16])]


@pytest.mark.parametrize(
    "bystander",
    [
        lambda: coarse(64, "gre"),
        lambda: coarse(66, "rest"),
        lambda: coarse(32, "setter"),
        planning_picture,
        lambda: planning_picture(ImagePositionPatient=...),
        exported_again,
        lambda: exported_again(SeriesInstanceUID="1.3"),
        lambda: tumor(SOPClassUID=uid.SecondaryCaptureImageStorage, ImagePositionPatient=...)[:2],
        lambda: series(phantom_volume(), description="sag", BodyPartExamined="CSPINE"),
    ],
    ids=[
        "field map",
        "coarse functional volume",
        "navigator",
        "planning picture",
        "the same with no position",
        "slices exported twice",
        "the same as a series",
        "screenshots",
        "another body part",
    ],
)
def test_what_is_surely_no_structural_head_stands_in_no_ones_way(analyze, bystander):
    assert analyze(healthy() + bystander()).verdict == NEGATIVE


@pytest.mark.parametrize(("blank", "noise"), [(slice(16, 22), 0), (slice(16, 22), 3), (slice(25, None), 0)])
def test_blank_slices_count_as_missing(analyze, blank, noise):
    pixels = healthy_volume().pixels.copy()
    pixels[blank] = noise * np.random.default_rng(0).random(pixels[blank].shape)
    assert analyze(series(replace(healthy_volume(), pixels=pixels))).verdict == UNSURE


@pytest.mark.parametrize(
    "part_of", [lambda n: n, lambda n: n // 20, lambda n: n % 2], ids=["each slice", "halves", "interleaved"]
)
def test_a_volume_that_is_spread_over_several_series_is_read_as_one(analyze, part_of):
    def spread(images):
        return [changed([image], SeriesInstanceUID=f"1.2.{part_of(n)}")[0] for n, image in enumerate(images)]

    assert analyze(spread(healthy())).verdict == NEGATIVE
    images = spread(tumor())
    (finding,), (plain,) = analyze(images).findings, analyze(tumor()).findings
    assert (finding.box, finding.image.series_uid) == (plain.box, images[finding.slice_index].SeriesInstanceUID)


def test_halves_of_two_acquisitions_do_not_make_a_whole(analyze):
    assert analyze(healthy(description="T1")[:20] + healthy(description="T2")[20:]).verdict == UNSURE


@cache
def head_mask(name):
    pixels = (tumor_volume() if name == "tumor" else healthy_volume()).pixels
    solid = ndimage.gaussian_filter(pixels, (0, 1, 1)) > 0.07 * np.percentile(pixels, 99.5)
    return np.stack([ndimage.binary_fill_holes(ndimage.binary_closing(plane, iterations=3)) for plane in solid])


def with_text(pixels, head, random):
    pixels[:, 3:10, 3:100][:, random.random((7, 97)) < 0.4] = 32000
    return pixels


BACKGROUNDS = {
    "real-valued": lambda p, head, r: np.where(head & (p > 70), p - 450, r.normal(0, 8, p.shape)),
    "z-scores": lambda p, head, r: np.where(head, 300 * (p - p[head].mean()) / p[head].std(), 0),
    "ratio noise": lambda p, head, r: np.where(head & (p > 50), p.clip(0, 1000), r.uniform(0, 1000, p.shape)),
    "low padding": lambda p, head, r: np.where(ndimage.binary_dilation(head, iterations=3), p, -20000),
    "high padding": lambda p, head, r: np.where(ndimage.binary_dilation(head, iterations=3), p, 30000),
    "burned-in text": with_text,
}


@pytest.mark.parametrize("background", BACKGROUNDS)
@pytest.mark.parametrize(("name", "verdict"), [("tumor", FOUND), ("healthy", NEGATIVE)])
def test_air_that_is_not_the_darkest_value_changes_no_verdict(analyze, background, name, verdict):
    volume = tumor_volume() if name == "tumor" else healthy_volume()
    scaled = volume.pixels * (1000 / np.percentile(volume.pixels, 99.8))
    images = series(volume)
    for image, pixels in zip(
        images, BACKGROUNDS[background](scaled, head_mask(name), np.random.default_rng(0)), strict=True
    ):
        set_pixels(image, pixels.astype(np.int16))
    assert analyze(images).verdict == verdict


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_head_a_quarter_or_half_turn_from_its_axes_gets_no_side(analyze, turns):
    result = analyze(series(replace(tumor_volume(), pixels=np.rot90(tumor_volume().pixels, turns, (1, 2)))))
    assert result.verdict != NEGATIVE and {one.side for one in result.findings + result.other_areas} == {None}


@pytest.mark.parametrize("spacing_mm", [7.8125, 0.078125])
def test_a_head_of_an_impossible_size_is_not_analyzed(analyze, spacing_mm):
    result = analyze(tumor(PixelSpacing=[spacing_mm] * 2))
    assert (result.verdict, result.out_of_scope) == ("not_analyzed", False)


def test_a_lesion_stays_one_when_the_patient_is_moved(analyze):
    small = halve_resolution(tumor_volume())
    moved = replace(
        small,
        positions_mm=small.positions_mm + (-70, 40, 120),
        pixels=ndimage.rotate(small.pixels, 12, (1, 2), False, order=1),
    )
    result = analyze(tumor() + series(moved, description="moved", FrameOfReferenceUID="1.2"))
    assert [finding.side for finding in result.findings] == ["left"]
