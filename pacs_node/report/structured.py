"""The TID 1500 structured report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from .. import PRODUCT
from ..analyze.results import Evidence, Finding, Outcome
from ..digests import derived_uid
from . import concepts, wording
from .header import DEVICE_UID, Header, can_reference

CONTAINS = sr.RelationshipTypeValues.CONTAINS


def build_structured_report(header: Header, evidence: Sequence[Evidence]) -> Dataset:
    outcome = header.outcome
    drawable = bool(evidence) and all(map(can_reference, evidence))
    groups = [
        _finding_group(header, number, finding, shown if drawable else None)
        for number, (finding, shown) in enumerate(zip(outcome.findings, evidence, strict=True), 1)
    ]
    observer = sr.ObserverContext(
        codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, model_name=PRODUCT)
    )
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=observer),
        procedure_reported=concepts.MRI,
        imaging_measurements=groups or [_study_group(header)],
        # OHIF draws a report of the first title, and fails on one with nothing to draw. It shows any other as text.
        title=codes.DCM.ImagingMeasurementReport if drawable else codes.DCM.OncologyMeasurementReport,
    )[0]
    content.ContentSequence.append(_summary(header))
    images = [
        header.stand_in(shown.series.uid, shown.series.sop_class_uid, shown.outlines[0].sop_instance_uid or "")
        for shown in evidence
        if drawable
    ]
    earlier = header.predecessor
    report = sr.ComprehensiveSR(
        evidence=images or [header.stand_in("0", uid.MRImageStorage, "0")],
        content=content,
        is_complete=True,
        is_final=True,
        previous_versions=(
            [header.stand_in(earlier.series_uid, uid.ComprehensiveSRStorage, earlier.sop_instance_uid)]
            if earlier
            else None
        ),
        **header.arguments("sr", series=0),
    )
    if not drawable:  # highdicom insists on evidence, but this report refers to no image
        del report.CurrentRequestedProcedureEvidenceSequence
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = concepts.LOCAL_SCHEME, PRODUCT
    report.CodingSchemeIdentificationSequence = [scheme]
    return header.identify(report)


def _algorithm(outcome: Outcome) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(outcome.model.name, outcome.model.version)


def _score(name: Code, score: float) -> sr.Measurement:
    return sr.Measurement(name, float(wording.score_text(score)), concepts.ZERO_TO_ONE)


def _finding_group(header: Header, number: int, finding: Finding, shown: Evidence | None) -> Any:
    outcome = header.outcome
    shared: dict[str, Any] = {
        "tracking_identifier": sr.TrackingIdentifier(derived_uid(header.seed, "finding", number), f"Finding {number}"),
        "finding_type": concepts.NEOPLASM,
        "algorithm_id": _algorithm(outcome),
        "finding_sites": [sr.FindingSite(concepts.BRAIN, concepts.LATERALITY.get(finding.side))],
        "measurements": [
            _score(concepts.SUSPECTED_SCORE, finding.score),
            sr.Measurement(concepts.LONG_AXIS, round(finding.size_mm), concepts.MILLIMETER),
        ],
        "qualitative_evaluations": [
            sr.QualitativeEvaluation(concepts.most_like(wording.known_types(outcome)), concepts.tumor_type(name))
            for name in filter(None, [outcome.tumor_type])
        ],
    }
    if shown is None:
        return sr.MeasurementsAndQualitativeEvaluations(**shared)
    left, top, right, bottom = finding.box
    region = sr.ImageRegion(
        sr.GraphicTypeValues.POLYLINE,
        np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]),
        sr.SourceImageForRegion(
            shown.series.sop_class_uid, finding.sop_instance_uid or "", [finding.frame] if finding.frame else None
        ),
    )
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(referenced_region=region, **shared)


def _study_group(header: Header) -> sr.MeasurementsAndQualitativeEvaluations:
    outcome = header.outcome
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            derived_uid(header.seed, "study"), wording.series_description(outcome)
        ),
        algorithm_id=_algorithm(outcome),
        finding_sites=[sr.FindingSite(concepts.BRAIN)],
        measurements=[] if outcome.score is None else [_score(concepts.STUDY_SCORE, outcome.score)],
    )


def _summary(header: Header) -> sr.ContainerContentItem:
    outcome = header.outcome
    comments = [wording.DISCLAIMER, *wording.caveats(outcome)]
    if header.predecessor:
        comments.append(f"Report {header.revision} of this study. It replaces report {header.predecessor.revision}.")
    summary = sr.ContainerContentItem(concepts.QUALITATIVE_EVALUATIONS, False, relationship_type=CONTAINS)
    summary.ContentSequence = sr.ContentSequence(
        [
            sr.TextContentItem(codes.DCM.Impression, " ".join(wording.impression(outcome)), CONTAINS),
            sr.CodeContentItem(concepts.NEOPLASM, concepts.PRESENCE[outcome.verdict], CONTAINS),
            sr.TextContentItem(codes.DCM.Comment, " ".join(comments), CONTAINS),
            *(sr.TextContentItem(concepts.SERIES, wording.series_text(series), CONTAINS) for series in outcome.series),
            sr.TextContentItem(concepts.MODEL, wording.model_text(outcome), CONTAINS),
        ]
    )
    return summary
