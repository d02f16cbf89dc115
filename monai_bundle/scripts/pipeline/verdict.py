"""From the assessments of a study's stacks to one verdict."""

from collections.abc import Iterable, Sequence
from math import dist

from ..labels import SEQUENCE_NAMES
from ..results import Assessment, Conclusion, Finding

HEAD_RADIUS_MM = 100.0
SAME_LESION_MARGIN_MM = 5.0
MOVED_HEAD_MARGIN_MM = 15.0
"""How far outside a lesion another detection may be centered and still be that lesion: in one frame of reference,
and between two, where only the head's own outline aligns them."""


def conclude(assessments: Sequence[Assessment], missing: Sequence[str] = ()) -> Conclusion:
    """``missing`` gives the reasons why images that were offered are not among the assessments."""
    used = [assessment for assessment in assessments if assessment.used]
    if not used:
        return Conclusion(
            verdict="not_analyzed",
            reason=f"No usable series ({_reasons(assessments, missing) or 'no images'}).",
            out_of_scope=_is_out_of_scope(assessments, missing),
        )
    detections = [finding for assessment in used for finding in assessment.findings]
    lesions = _group_by_lesion(detections)
    tumors = [lesion for lesion in lesions if lesion[0].kind == "suspected"]
    others = [lesion for lesion in lesions if lesion[0].kind != "suspected"]
    reason = None if tumors else _why_no_negative(assessments, used, missing)
    return Conclusion(
        verdict="tumor_suspected" if tumors else "indeterminate" if reason else "no_tumor_detected",
        score=max(assessment.score for assessment in used),
        tumor_type=_tumor_type(tumors),
        reason=reason,
        findings=tuple(map(_best_view, tumors)),
        other_areas=tuple(map(_best_view, others)),
        contrast_seen=any(assessment.sequence == "T1c" for assessment in used),
        known_types=used[0].known_types,
        found_from_mm=used[0].found_from_mm,
    )


def _is_out_of_scope(assessments: Sequence[Assessment], missing: Sequence[str]) -> bool:
    images = [assessment for assessment in assessments if assessment.is_image]
    if not images:
        return not missing
    in_doubt = any(image.precludes_negative and not image.out_of_scope for image in images)
    return any(image.out_of_scope for image in images) and not in_doubt


def _why_no_negative(
    assessments: Sequence[Assessment], used: Sequence[Assessment], missing: Sequence[str]
) -> str | None:
    kinds = {finding.kind for assessment in used for finding in assessment.findings}
    if "unlike_tumor" in kinds:
        return "An abnormal area was detected that is unlike the tumor types known."
    if kinds:
        return "An area scored between the thresholds for a negative and for a finding."
    whole = [assessment for assessment in used if assessment.covers_brain]
    if not whole:
        return f"Nothing was found, but no series showed the whole brain without gaps ({_reasons(used, missing)})."
    originals = [assessment for assessment in assessments if not _is_copy(assessment, whole)]
    covered = {assessment.sequence for assessment in whole}
    if partial := [one for one in originals if one.used and one.sequence not in covered]:
        names = " or ".join(sorted({SEQUENCE_NAMES.get(str(one.sequence), str(one.sequence)) for one in partial}))
        return f"Nothing was found, but no {names} series showed the whole brain ({_reasons(partial, missing)})."
    unassessed = [assessment for assessment in originals if _precludes_negative(assessment, used)]
    if unassessed or missing:
        return (
            f"Nothing was found, but a possible head series was not fully assessed ({_reasons(unassessed, missing)})."
        )
    return None


def _is_copy(assessment: Assessment, whole: Sequence[Assessment]) -> bool:
    """Whether all of its slices are also in a larger stack that was assessed."""
    digests = assessment.slice_digests
    return bool(digests) and any(digests < other.slice_digests for other in whole)


def _precludes_negative(assessment: Assessment, used: Sequence[Assessment]) -> bool:
    """A stack that is taken for no brain does not, if it is known to lie away from the head, as the spine does."""
    if not (assessment.precludes_negative and assessment.out_of_scope and assessment.center_mm):
        return assessment.precludes_negative
    heads_mm = [
        head.center_mm
        for head in used
        if head.center_mm and head.frame_of_reference_uid == assessment.frame_of_reference_uid
    ]
    return not heads_mm or any(dist(head_mm, assessment.center_mm) < HEAD_RADIUS_MM for head_mm in heads_mm)


def _reasons(assessments: Iterable[Assessment], missing: Sequence[str]) -> str:
    return "; ".join(sorted({*(assessment.reason for assessment in assessments if assessment.reason), *missing}))


def _group_by_lesion(detections: Sequence[Finding]) -> list[list[Finding]]:
    """Suspected tumors come first, then the largest. A detection that is centered in an earlier lesion joins it."""

    def rank(one: Finding) -> tuple[object, ...]:
        return one.kind != "suspected", -one.size_mm, one.center_mm

    lesions: list[list[Finding]] = []
    for detection in sorted(detections, key=rank):
        lesion = next((lesion for lesion in lesions if _lies_in(detection, lesion[0])), None)
        if lesion:
            lesion.append(detection)
        else:
            lesions.append([detection])
    return lesions


def _lies_in(detection: Finding, lesion: Finding) -> bool:
    radius_mm = lesion.size_mm / 2
    if detection.frame_of_reference_uid == lesion.frame_of_reference_uid:
        return dist(detection.center_mm, lesion.center_mm) < radius_mm + SAME_LESION_MARGIN_MM
    if detection.place_in_head_mm and lesion.place_in_head_mm:
        return dist(detection.place_in_head_mm, lesion.place_in_head_mm) < radius_mm + MOVED_HEAD_MARGIN_MM
    return False


def _best_view(lesion: Sequence[Finding]) -> Finding:
    """The largest detection, with the highest score of its kind."""
    score = max(detection.score for detection in lesion if detection.kind == lesion[0].kind)
    return Finding.model_validate({**dict(lesion[0]), "score": score})


def _tumor_type(tumors: Sequence[Sequence[Finding]]) -> str | None:
    """Several lesions suggest metastases, which the classifier does not know. Series that disagree give no type."""
    if len(tumors) != 1:
        return None
    types = {one.tumor_type for one in tumors[0] if one.tumor_type and one.kind == "suspected"}
    return types.pop() if len(types) == 1 else None
