"""All the objects of one report, as files."""

import io
import logging
from collections.abc import Sequence

from pydicom import Dataset

from ..analyze.results import Evidence
from .header import Header, can_reference
from .key_image import build_key_image
from .segmentation import build_segmentation
from .structured import build_structured_report

logger = logging.getLogger(__name__)
MAX_DRAWN_FINDINGS = 5


def build_objects(header: Header, evidence: Sequence[Evidence], segmentation: bool) -> dict[str, Dataset]:
    """The objects by file name. A name begins with the output that it is: sr, key_image or segmentation."""
    objects = {"sr.dcm": build_structured_report(header, evidence)}
    for number, shown in enumerate(evidence[:MAX_DRAWN_FINDINGS], 1):
        if shown.picture:
            objects[f"key_image-{number}.dcm"] = build_key_image(header, number, shown.picture)
        if segmentation and can_reference(shown):
            try:
                objects[f"segmentation-{number}.dcm"] = build_segmentation(header, number, shown)
            except ValueError:  # highdicom refuses some geometries, and the report must not wait for an extra
                logger.exception("A finding's segmentation could not be built, so the report goes without it.")
    return objects


def encode(dataset: Dataset) -> bytes:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
