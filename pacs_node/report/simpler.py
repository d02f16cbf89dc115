"""The report in a simpler SR class, for a PACS that refuses Comprehensive SR. The same input gives the same bytes."""

from copy import deepcopy

from pydicom import Dataset, uid

from monai_bundle.interface import derived_uid

from .concepts import QUALITATIVE_EVALUATIONS

SR_CLASSES = {"enhanced_sr": uid.EnhancedSRStorage, "basic_text_sr": uid.BasicTextSRStorage}


def convert(comprehensive: Dataset, output: str) -> Dataset:
    """A copy in the class that ``output`` names, with a UID of its own."""
    report = deepcopy(comprehensive)
    sop_class = SR_CLASSES[output]
    report.SOPClassUID = report.file_meta.MediaStorageSOPClassUID = sop_class
    report.SOPInstanceUID = report.file_meta.MediaStorageSOPInstanceUID = uid.UID(
        derived_uid(str(report.SOPInstanceUID), output)
    )
    for study in report.get("PredecessorDocumentsSequence", []):
        earlier = study.ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
        earlier.ReferencedSOPClassUID = sop_class
        earlier.ReferencedSOPInstanceUID = derived_uid(str(earlier.ReferencedSOPInstanceUID), output)
    if sop_class == uid.BasicTextSRStorage:
        # It can hold neither numbers nor coordinates, so it keeps the summary, which says all of it in words.
        report.ContentSequence = [
            item
            for item in report.ContentSequence
            if item.ValueType != "CONTAINER"
            or item.ConceptNameCodeSequence[0].CodeValue == QUALITATIVE_EVALUATIONS.value
        ]
        del report.ContentTemplateSequence
        report.pop("CurrentRequestedProcedureEvidenceSequence", None)
    return report
