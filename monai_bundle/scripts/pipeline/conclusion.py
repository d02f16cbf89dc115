"""From the results of a study's series to the study's own. Pure functions."""

from collections.abc import Sequence
from itertools import combinations

from ..digests import digest
from ..results import Bundle, Conclusion, Patient, SeriesResult, SeriesUse, StudyContext, StudyResult
from .verdict import conclude

MAX_PATIENTS = 50
"""Past this many spellings of the patient, they are not compared one by one, and count as several people."""


def conclude_study(series: Sequence[SeriesResult], context: StudyContext, bundle: Bundle) -> StudyResult:
    """``series`` come in the order of their arrival. The study is the patient's whose MR images came last."""
    images = [one for one in series if one.header.is_mr]
    patient = next((one.header.patient for one in reversed(images or series) if one.header.patient), None)
    ages = [one.header.age_years for one in series if one.header.age_years is not None and _is_of(one, patient)]
    listed = sorted(series, key=lambda one: (one.header.number is None, one.header.number, one.header.uid, one.digest))
    conclusion = conclude([assessment for one in listed for assessment in one.assessments], context.missing)
    # Where the header and the pixels disagree, a report is sent.
    out_of_scope = conclusion.out_of_scope and not any(one.header.claims_head for one in images)
    refusal = None if out_of_scope else _refusal(images, min(ages, default=None), context.min_age_years)
    if refusal:
        conclusion = Conclusion(verdict="not_analyzed", reason=refusal)
    return StudyResult(
        **{name: value for name, value in conclusion if name != "out_of_scope"},
        out_of_scope=out_of_scope,
        study_uid=context.study_uid,
        bundle=bundle,
        digest=digest([one.digest for one in listed], context.missing),
        series=tuple(_use(one, bundle, refused=bool(refusal)) for one in listed),
        patient=patient,
        age_known=bool(ages),
    )


def _is_of(series: SeriesResult, patient: Patient | None) -> bool:
    return bool(patient and series.header.patient and series.header.patient.may_be(patient))


def _refusal(images: Sequence[SeriesResult], age_years: float | None, min_age_years: float) -> str | None:
    patients = {patient for series in images for patient in series.header.patients}
    if len({patient.id for patient in patients}) > 1:
        return "Images of more than one patient id share this Study Instance UID."
    if len(patients) > MAX_PATIENTS or not all(one.may_be(other) for one, other in combinations(patients, 2)):
        return "Images that differ in the patient's name, birth date or sex share this Study Instance UID."
    if age_years is not None and age_years < min_age_years:
        return f"The patient is under {min_age_years:g}, and the models were trained on adults."
    return None


def _use(series: SeriesResult, bundle: Bundle, refused: bool) -> SeriesUse:
    used = [assessment for assessment in series.assessments if assessment.used]
    notes = [
        f"part skipped: {assessment.reason}" if used and not assessment.used else assessment.reason
        for assessment in series.assessments
        if assessment.reason
    ]
    if len(series.keys) > 1:
        notes.append(f"joined from {len(series.keys)} series")
    if used and series.bundle.version != bundle.version:
        notes.append(f"analyzed earlier, by model version {series.bundle.version}")
    return SeriesUse(
        uid=series.header.uid,
        number=series.header.number,
        description=series.header.description,
        sequence=used[0].sequence if used and not refused else None,
        used=bool(used) and not refused,
        reason="the study was not analyzed" if used and refused else "; ".join(dict.fromkeys(notes)) or None,
    )
