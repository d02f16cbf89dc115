"""The key image of a finding: a Secondary Capture that any viewer shows."""

import io

import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset

from ..analyze.picture import OUTLINE_COLOR, font
from . import wording
from .header import Header

TOP_PIXELS, BOTTOM_PIXELS, MARGIN_PIXELS = 112, 62, 16
GRAY = (190, 190, 190)


def build_key_image(header: Header, number: int, picture: bytes) -> Dataset:
    image = hd.sc.SCImage(
        pixel_array=np.asarray(_captioned(header, number, picture)),
        photometric_interpretation=hd.PhotometricInterpretationValues.RGB,
        bits_allocated=8,
        coordinate_system=hd.CoordinateSystemNames.PATIENT,
        patient_orientation=("L", "P"),
        study_instance_uid=header.outcome.study_uid,
        **header.arguments("key_image", series=1, instance=number),
    )
    image.PatientOrientation = []  # the picture has its own marks, and a viewer's would lie across the captions
    image.BodyPartExamined = "BRAIN"
    image.pop("Laterality", None)
    image.BurnedInAnnotation = "NO"  # the attribute means text that identifies the patient (PS3.3 C.7.6.1)
    return header.identify(image)


def _captioned(header: Header, number: int, picture: bytes) -> Image.Image:
    outcome = header.outcome
    section = Image.open(io.BytesIO(picture))
    canvas = Image.new("RGB", (section.width, TOP_PIXELS + section.height + BOTTOM_PIXELS))
    canvas.paste(section, (0, TOP_PIXELS))
    count = f" ({number} of {len(outcome.findings)})" if len(outcome.findings) > 1 else ""
    bottom = TOP_PIXELS + section.height
    for top, size, color, line in (
        (10, 32, OUTLINE_COLOR, wording.series_description(outcome) + count),
        (52, 24, "white", wording.finding_text(outcome.findings[number - 1])),
        (84, 19, GRAY, wording.type_text(outcome)),
        (bottom + 6, 22, "white", wording.DISCLAIMER),
        (bottom + 36, 15, GRAY, wording.model_text(outcome)),
    ):
        ImageDraw.Draw(canvas).text((MARGIN_PIXELS, top), line, color, font(size))
    return canvas
