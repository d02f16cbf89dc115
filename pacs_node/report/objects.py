"""All the objects of one report, as files."""

import io
import logging

from pydicom import Dataset

from .header import Header, can_reference
from .key_image import build_key_image, build_withdrawal
from .segmentation import build_segmentation
from .structured import build_structured_report

logger = logging.getLogger(__name__)
MAX_DRAWN_FINDINGS = 5


def build_objects(header: Header, segmentation: bool, withdrawal: bool = False) -> dict[str, Dataset]:
    """The objects by file name. A name begins with the output that it is: sr, key_image or segmentation.

    ``withdrawal`` adds a picture which says that an earlier finding is replaced, for destinations that take no text.
    """
    objects = {"sr.dcm": build_structured_report(header)}
    for number, finding in enumerate(header.result.findings[:MAX_DRAWN_FINDINGS], 1):
        if finding.picture:
            objects[f"key_image-{number}.dcm"] = build_key_image(header, number, finding)
        if segmentation and can_reference(finding):
            try:
                objects[f"segmentation-{number}.dcm"] = build_segmentation(header, number, finding)
            except ValueError:  # highdicom refuses some geometries, and the report must not wait for an extra
                logger.exception("A finding's segmentation could not be built, so the report goes without it.")
    if withdrawal:
        objects["withdrawal.dcm"] = build_withdrawal(header)
    return objects


def encode(dataset: Dataset) -> bytes:
    """The bytes of a DICOM file."""
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
