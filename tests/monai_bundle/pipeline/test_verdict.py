import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_bundle.scripts.pipeline.verdict import conclude
from monai_bundle.scripts.results import Assessment, Finding, Mask


def changed(assessment, **values):
    return assessment.model_copy(update=values)


CLEAN = Assessment(
    used=True, center_mm=(0, 0, 0), sequence="T1", covers_brain=True, score=0.05, slice_digests={1, 2, 3}
)
PARTIAL = changed(CLEAN, covers_brain=False, reason="covers only part of the brain", slice_digests=frozenset([4]))
PARTIAL_FLAIR = changed(PARTIAL, sequence="FLAIR")
LOST = Assessment(reason="could not be used", precludes_negative=True)
EXPORTED_TWICE = changed(LOST, slice_digests=frozenset([2, 3]))
DIFFUSION = Assessment(reason="diffusion imaging")
CT = Assessment(reason="not MR", out_of_scope=True)
NO_IMAGE = Assessment(reason="not an image", is_image=False)
SPINE = Assessment(reason="not a brain", precludes_negative=True, out_of_scope=True, center_mm=(0, 20, -170))
UNRECOGNIZED_HEAD = changed(SPINE, center_mm=(0, -10, -20))


def showing(x=40, size_mm=30, kind="suspected", tumor_type=None, score=0.9, frame="", in_head=None):
    finding = Finding.model_construct(
        kind=kind,
        score=score,
        tumor_type=tumor_type,
        size_mm=size_mm,
        center_mm=(x, 0, 0),
        frame_of_reference_uid=frame,
        place_in_head_mm=in_head and (in_head, 0, 0),
        **{"tracking_uid": "1", "side": "left", "image": None, "slice_index": 0, "box": (0, 0, 1, 1), "picture": None},
        mask=Mask.model_construct(),
    )
    return changed(CLEAN, score=score, findings=(finding,))


@pytest.mark.parametrize(
    ("assessments", "verdict", "out_of_scope"),
    [
        ([CLEAN, DIFFUSION, CT, SPINE, PARTIAL, EXPORTED_TWICE], "no_tumor_detected", False),
        ([CLEAN, PARTIAL_FLAIR], "indeterminate", False),
        ([CLEAN, PARTIAL_FLAIR, changed(CLEAN, sequence="FLAIR")], "no_tumor_detected", False),
        ([CLEAN, LOST], "indeterminate", False),
        ([CLEAN, UNRECOGNIZED_HEAD], "indeterminate", False),
        ([CLEAN, changed(SPINE, frame_of_reference_uid="moved")], "indeterminate", False),
        ([PARTIAL], "indeterminate", False),
        ([CLEAN, showing(kind="doubtful")], "indeterminate", False),
        ([CLEAN, showing(kind="unlike_tumor")], "indeterminate", False),
        ([CLEAN, LOST, showing()], "tumor_suspected", False),
        ([DIFFUSION, NO_IMAGE], "not_analyzed", False),
        ([SPINE, LOST], "not_analyzed", False),
        ([SPINE, DIFFUSION], "not_analyzed", True),
        ([CT], "not_analyzed", True),
        ([NO_IMAGE], "not_analyzed", True),
    ],
)
def test_verdicts(assessments, verdict, out_of_scope):
    result = conclude(assessments)
    assert (result.verdict, result.out_of_scope) == (verdict, out_of_scope)
    assert bool(result.reason) == (verdict in ("indeterminate", "not_analyzed"))


def sizes(findings):
    return [finding.size_mm for finding in findings]


def test_one_lesion_on_several_series_is_one_finding_with_the_enhanced_series_type():
    result = conclude([showing(42, 20, tumor_type="glioma"), showing(40, 50), showing(38, 45, kind="doubtful")])
    assert (sizes(result.findings), result.tumor_type, result.other_areas) == ([50], "glioma", ())


def test_separate_lesions_come_largest_first_and_get_no_type():
    result = conclude([showing(-40, 20, tumor_type="glioma"), showing(40, 30, tumor_type="glioma")])
    assert (sizes(result.findings), result.tumor_type) == ([30, 20], None)


def test_across_frames_of_reference_lesions_are_matched_by_their_place_in_the_head():
    first = showing(40, 30, frame="1", in_head=40)
    assert sizes(conclude([first, showing(140, 20, frame="2", in_head=44)]).findings) == [30]
    assert sizes(conclude([first, showing(40, 20, frame="2", in_head=-40)]).findings) == [30, 20]
    assert sizes(conclude([first, showing(40, 20, frame="2")]).findings) == [30, 20]


def test_every_lesion_above_the_threshold_is_a_finding_and_a_doubtful_one_is_another_area():
    result = conclude([showing(-40, 10, score=0.5), showing(tumor_type="glioma"), showing(0, 8, kind="doubtful")])
    assert (sizes(result.findings), sizes(result.other_areas), result.tumor_type) == ([30, 10], [8], None)


KINDS = [CLEAN, PARTIAL, PARTIAL_FLAIR, LOST, DIFFUSION, CT, SPINE, showing(), showing(-40), showing(kind="doubtful")]


@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_order_and_repetition_do_not_matter_and_a_negative_is_earned(assessments, random):
    result = conclude(assessments)
    other = conclude(random.sample(assessments * 2, 2 * len(assessments)))
    assert (result.verdict, result.reason, len(result.findings)) == (other.verdict, other.reason, len(other.findings))
    assert conclude(assessments, missing=["refused"]).verdict != "no_tumor_detected"
    if result.verdict == "no_tumor_detected":
        assert CLEAN in assessments and not any(a.findings or a in (LOST, PARTIAL_FLAIR) for a in assessments)
