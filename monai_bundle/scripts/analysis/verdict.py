"""From the assessments of a study's volumes to one verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import dist

from .results import Assessment, Candidate, Conclusion, Finding

Sighting = tuple[int, int, Candidate]
"""A candidate, after the index of its assessment and its own."""
HEAD_RADIUS_MM = 100.0
LISTED_SHARE = 0.85
"""The threshold is low enough to flag a faint tumor. Beside a clear one, an area that faint is mostly a false alarm."""


def conclude(assessments: Sequence[Assessment]) -> Conclusion:
    used = [assessment for assessment in assessments if assessment.used]
    if not used:
        in_doubt = any(a.bars_negative and not a.out_of_scope for a in assessments)
        return Conclusion(
            "not_analyzed",
            reason=f"No usable series ({_reasons(assessments) or 'no images'}).",
            out_of_scope=any(a.out_of_scope for a in assessments) and not in_doubt,
        )
    base = Conclusion(
        "indeterminate", score=max(a.score for a in used), contrast_seen=any(a.sequence == "T1c" for a in used)
    )
    suspected = [
        (i, j, candidate)
        for i, assessment in enumerate(assessments)
        for j, candidate in enumerate(assessment.candidates)
        if candidate.status == "suspected"
    ]
    if suspected:
        clear_from = LISTED_SHARE * max(candidate.score for _, _, candidate in suspected)
        lesions = _lesions(suspected, clear_from)
        clear = [lesion for lesion in lesions if lesion[0][2].score >= clear_from]
        findings, fainter = tuple(map(_finding, clear)), len(lesions) - len(clear)
        reason = f"Further areas with much lower scores, not outlined: {fainter}." if fainter else None
        base = replace(base, tumor_type=_tumor_type(clear), known_types=assessments[findings[0].assessment].known_types)
        return replace(base, verdict="tumor_suspected", reason=reason, findings=findings)
    if reason := _why_no_negative(assessments, used):
        return replace(base, reason=reason)
    return replace(base, verdict="no_tumor_detected")


def _why_no_negative(assessments: Sequence[Assessment], used: Sequence[Assessment]) -> str | None:
    statuses = {candidate.status for assessment in used for candidate in assessment.candidates}
    if "vetoed" in statuses:
        return "An abnormal area was detected that is unlike the tumor types known."
    if statuses:
        return "An area scored between the thresholds for a negative and for a finding."
    if not any(assessment.covers_brain for assessment in used):
        return f"Nothing was found, but no series showed the whole brain without gaps ({_reasons(used)})."
    if barring := [assessment for assessment in assessments if _bars_negative(assessment, used)]:
        return f"Nothing was found, but a possible head series was not fully assessed ({_reasons(barring)})."
    return None


def _bars_negative(assessment: Assessment, used: Sequence[Assessment]) -> bool:
    """A volume in which surely no brain was seen is no bar if it lies away from the head, as the spine does."""
    if assessment.out_of_scope and assessment.center_mm:
        return any(a.center_mm and dist(a.center_mm, assessment.center_mm) < HEAD_RADIUS_MM for a in used)
    return assessment.bars_negative


def _reasons(assessments: Iterable[Assessment]) -> str:
    return "; ".join(sorted({assessment.reason for assessment in assessments if assessment.reason}))


def _lesions(sightings: Sequence[Sighting], clear_from: float) -> list[list[Sighting]]:
    """Candidates grouped by lesion: clear ones first, then by size. One centered in an earlier one joins it."""
    lesions: list[list[Sighting]] = []
    for sighting in sorted(sightings, key=lambda one: (one[2].score < clear_from, -one[2].size_mm, one[2].center_mm)):
        center_mm = sighting[2].center_mm
        same = (group for group in lesions if dist(group[0][2].center_mm, center_mm) < group[0][2].size_mm / 2 + 5)
        if lesion := next(same, None):
            lesion.append(sighting)
        else:
            lesions.append([sighting])
    return lesions


def _finding(lesion: Sequence[Sighting]) -> Finding:
    return Finding(lesion[0][0], lesion[0][1], max(candidate.score for _, _, candidate in lesion))


def _tumor_type(lesions: Sequence[Sequence[Sighting]]) -> str | None:
    """Several lesions suggest metastases, which the classifier does not know. Series that disagree give no type."""
    types = {candidate.tumor_type for _, _, candidate in lesions[0] if candidate.tumor_type}
    return types.pop() if len(lesions) == 1 and len(types) == 1 else None
