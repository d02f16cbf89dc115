"""From the results of a study's series to the study's own. Pure functions."""

from collections.abc import Callable, Sequence
from typing import Any

from ..digests import digest
from .results import Candidate, Evidence, Finding, Model, Outcome, SeriesResult, SeriesUse, StudyResult

Conclude = Callable[[list[dict[str, Any]]], dict[str, Any]]


def merge_purged(series: Sequence[SeriesResult]) -> list[SeriesResult]:
    """A purged series stands until all its images come again. Meanwhile, some of them coming again add nothing."""
    purged, present = [one for one in series if one.purged], [one for one in series if not one.purged]
    standing = [
        old for old in purged if not any(new.key == old.key and new.instances >= old.instances for new in present)
    ]

    def adds_nothing(new: SeriesResult) -> bool:
        return any(
            (old.key, old.patients) == (new.key, new.patients) and new.instances <= old.instances for old in standing
        )

    return standing + [new for new in present if new.set_aside or not adds_nothing(new)]


def lead_series(series: Sequence[SeriesResult]) -> SeriesResult:
    """The series whose header speaks for the study: the MR images that came last."""
    return max(series, key=lambda one: (one.is_mr, one.arrived_ns, one.key))


def decide(
    study_uid: str, results: Sequence[SeriesResult], conclude: Conclude, model: Model, min_age_years: float
) -> StudyResult:
    series = sorted(results, key=lambda one: (one.number is None, one.number, one.uid, one.digest))
    stacks = [(one, stack) for one in series for stack in one.stacks]
    conclusion = conclude([stack.assessment for _, stack in stacks])
    if any(one.is_mr and one.claims_head for one in series):
        conclusion["out_of_scope"] = False  # the header and the pixels disagree, and in doubt a report is sent
    lead = lead_series(series)
    ages = [one.age_years for one in series if one.age_years is not None and one.identity == lead.identity]
    refusal = _refusal([one for one in series if one.is_mr], min(ages, default=None), min_age_years)
    if refusal and not conclusion["out_of_scope"]:
        conclusion = {"verdict": "not_analyzed", "reason": refusal, "findings": ()}

    findings, evidence = [], []
    for found in conclusion["findings"]:
        source, stack = stacks[found["assessment"]]
        candidate = Candidate.model_validate(stack.assessment["candidates"][found["candidate"]])
        key_slice = candidate.outlines[0]
        assert stack.grid
        findings.append(
            Finding(
                sop_instance_uid=key_slice.sop_instance_uid,
                frame=key_slice.frame,
                box=candidate.box,
                side=candidate.side,
                size_mm=candidate.size_mm,
                score=found["score"],
            )
        )
        picture = stack.pictures.get(found["candidate"])
        evidence.append(Evidence(series=source, grid=stack.grid, outlines=candidate.outlines, picture=picture))
    uses = [_use(one, model, refused=bool(refusal)) for one in series]
    outcome = Outcome.model_validate(
        conclusion
        | {"study_uid": study_uid, "series": uses, "findings": findings, "age_known": bool(ages), "model": model}
    )
    return StudyResult(
        outcome=outcome, evidence=tuple(evidence), identity=lead.identity, digest=digest([one.digest for one in series])
    )


def _refusal(images: Sequence[SeriesResult], age_years: float | None, min_age_years: float) -> str | None:
    if len({patient for series in images for patient in series.patients}) > 1:
        return "Images of more than one patient id share this Study Instance UID."
    if age_years is not None and age_years < min_age_years:
        return f"The patient is under {min_age_years:g}, and the models were trained on adults."
    return None


def _use(series: SeriesResult, model: Model, refused: bool) -> SeriesUse:
    assessments = [stack.assessment for stack in series.stacks]
    used = [assessment for assessment in assessments if assessment.get("used")]
    notes = [
        f"part skipped: {assessment['reason']}" if used and not assessment.get("used") else assessment["reason"]
        for assessment in assessments
        if assessment["reason"]
    ]
    if used and series.model.version != model.version:
        notes.append(f"analyzed earlier, by model version {series.model.version}")
    return SeriesUse(
        uid=series.uid,
        number=series.number,
        description=series.description,
        sequence=used[0]["sequence"] if used and not refused else None,
        used=bool(used) and not refused,
        reason="the study was not analyzed" if used and refused else "; ".join(dict.fromkeys(notes)) or None,
    )
