from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_bundle.scripts.analysis.results import Assessment, Candidate
from monai_bundle.scripts.analysis.verdict import conclude

CLEAN = Assessment(used=True, center_mm=(0, 0, 0), sequence="T1", covers_brain=True, score=0.05)
PARTIAL = replace(CLEAN, covers_brain=False, reason="covers only part of the brain")
LOST = Assessment(reason="could not be used", bars_negative=True)
DIFFUSION = Assessment(reason="diffusion imaging")
CT = Assessment(reason="not MR", out_of_scope=True)
SPINE = Assessment(reason="not a brain", bars_negative=True, out_of_scope=True, center_mm=(0, 20, -170))
UNRECOGNIZED_HEAD = replace(SPINE, center_mm=(0, -10, -20))


def showing(x=40, size_mm=30, status="suspected", tumor_type=None):
    return replace(
        CLEAN, score=0.9, candidates=(Candidate(0.9, status, tumor_type, "left", size_mm, (x, 0, 0), (0, 0, 1, 1), ()),)
    )


@pytest.mark.parametrize(
    ("assessments", "verdict", "out_of_scope"),
    [
        ([CLEAN, DIFFUSION, CT, SPINE, PARTIAL], "no_tumor_detected", False),
        ([CLEAN, LOST], "indeterminate", False),
        ([CLEAN, UNRECOGNIZED_HEAD], "indeterminate", False),
        ([PARTIAL], "indeterminate", False),
        ([CLEAN, showing(status="doubtful")], "indeterminate", False),
        ([CLEAN, showing(status="vetoed")], "indeterminate", False),
        ([CLEAN, LOST, showing()], "tumor_suspected", False),
        ([DIFFUSION], "not_analyzed", False),
        ([SPINE, LOST], "not_analyzed", False),
        ([SPINE, DIFFUSION], "not_analyzed", True),
        ([CT], "not_analyzed", True),
    ],
)
def test_verdicts(assessments, verdict, out_of_scope):
    result = conclude(assessments)
    assert (result.verdict, result.out_of_scope) == (verdict, out_of_scope)
    assert bool(result.reason) == (verdict in ("indeterminate", "not_analyzed"))


def test_one_lesion_on_several_series_is_one_finding_with_the_enhanced_series_type():
    result = conclude([showing(42, 20, tumor_type="glioma"), showing(40, 50), showing(38, 45)])
    assert ([finding.assessment for finding in result.findings], result.tumor_type) == ([1], "glioma")


def test_separate_lesions_come_largest_first_and_get_no_type():
    result = conclude([showing(-40, 20, tumor_type="glioma"), showing(40, 30, tumor_type="glioma")])
    assert ([finding.assessment for finding in result.findings], result.tumor_type) == ([1, 0], None)


def test_a_faint_area_beside_a_clear_lesion_is_mentioned_but_never_leads():
    faint = showing(-40, 60)
    faint = replace(faint, candidates=(replace(faint.candidates[0], score=0.5),))
    result = conclude([faint, showing(tumor_type="glioma")])
    assert ([finding.assessment for finding in result.findings], result.tumor_type) == ([1], "glioma")
    assert "not outlined: 1" in result.reason
    assert len(conclude([faint]).findings) == 1


KINDS = [CLEAN, PARTIAL, LOST, DIFFUSION, CT, SPINE, showing(), showing(-40), showing(status="doubtful")]


@given(st.lists(st.sampled_from(KINDS), min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_order_and_repetition_do_not_matter_and_a_negative_is_earned(assessments, random):
    result = conclude(assessments)
    other = conclude(random.sample(assessments * 2, 2 * len(assessments)))
    assert (result.verdict, result.reason, len(result.findings)) == (other.verdict, other.reason, len(other.findings))
    if result.verdict == "no_tumor_detected":
        assert CLEAN in assessments and LOST not in assessments and not any(a.candidates for a in assessments)
