"""The TID 1500 structured report."""

from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from monai_bundle.interface import PRODUCT, Finding, StudyResult, derived_uid

from . import concepts, wording
from .header import DEVICE_UID, Header, can_reference

CONTAINS = sr.RelationshipTypeValues.CONTAINS


def build_structured_report(header: Header) -> Dataset:
    """A measurement group for each finding, and the whole result in words."""
    findings = header.result.findings
    drawable = bool(findings) and all(map(can_reference, findings))
    groups = [_finding_group(header, number, finding, drawable) for number, finding in enumerate(findings, 1)]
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
    shown = [finding.image for finding in findings if finding.image and drawable]
    images = [header.placeholder(image.series_uid, image.sop_class_uid, image.sop_instance_uid) for image in shown]
    earlier = header.predecessor
    report = sr.ComprehensiveSR(
        evidence=images or [header.placeholder("0", uid.MRImageStorage, "0")],
        content=content,
        is_complete=True,
        is_final=True,
        previous_versions=(
            [header.placeholder(earlier.series_uid, uid.ComprehensiveSRStorage, earlier.sop_instance_uid)]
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


def _algorithm(result: StudyResult) -> sr.AlgorithmIdentification:
    return sr.AlgorithmIdentification(result.bundle.name, result.bundle.version)


def _score(name: Code, score: float) -> sr.Measurement:
    return sr.Measurement(name, float(wording.score_text(score)), concepts.ZERO_TO_ONE)


def _finding_group(header: Header, number: int, finding: Finding, drawable: bool) -> Any:
    result = header.result
    shared: dict[str, Any] = {
        "tracking_identifier": sr.TrackingIdentifier(finding.tracking_uid, f"Finding {number}"),
        "finding_type": concepts.NEOPLASM,
        "algorithm_id": _algorithm(result),
        "finding_sites": [sr.FindingSite(concepts.BRAIN, concepts.LATERALITY.get(finding.side))],
        "measurements": [
            _score(concepts.SUSPECTED_SCORE, finding.score),
            sr.Measurement(concepts.LONG_AXIS, round(finding.size_mm), concepts.MILLIMETER),
        ],
        "qualitative_evaluations": [
            sr.QualitativeEvaluation(concepts.most_like(wording.known_types(result)), concepts.tumor_type(name))
            for name in filter(None, [result.tumor_type])
        ],
    }
    image = finding.image
    if image is None or not drawable:
        return sr.MeasurementsAndQualitativeEvaluations(**shared)
    left, top, right, bottom = finding.box
    region = sr.ImageRegion(
        sr.GraphicTypeValues.POLYLINE,
        np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]),
        sr.SourceImageForRegion(image.sop_class_uid, image.sop_instance_uid, [image.frame] if image.frame else None),
    )
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(referenced_region=region, **shared)


def _study_group(header: Header) -> sr.MeasurementsAndQualitativeEvaluations:
    result = header.result
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            derived_uid(header.seed, "study"), wording.series_description(result)
        ),
        algorithm_id=_algorithm(result),
        finding_sites=[sr.FindingSite(concepts.BRAIN)],
        measurements=[] if result.score is None else [_score(concepts.STUDY_SCORE, result.score)],
    )


def _summary(header: Header) -> sr.ContainerContentItem:
    result = header.result
    comments = [wording.DISCLAIMER, *wording.caveats(result)]
    if header.predecessor:
        comments.append(f"Report {header.revision} of this study. It replaces report {header.predecessor.revision}.")
    summary = sr.ContainerContentItem(concepts.QUALITATIVE_EVALUATIONS, False, relationship_type=CONTAINS)
    summary.ContentSequence = sr.ContentSequence(
        [
            sr.TextContentItem(codes.DCM.Impression, " ".join(wording.impression(result)), CONTAINS),
            sr.CodeContentItem(concepts.NEOPLASM, concepts.PRESENCE[result.verdict], CONTAINS),
            sr.TextContentItem(codes.DCM.Comment, " ".join(comments), CONTAINS),
            *(sr.TextContentItem(concepts.SERIES, wording.series_text(series), CONTAINS) for series in result.series),
            sr.TextContentItem(concepts.MODEL, wording.model_text(result), CONTAINS),
        ]
    )
    return summary
