"""The key image of a finding: a Secondary Capture that any viewer shows."""

import io
import textwrap
from functools import cache

import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset

from monai_bundle.interface import OUTLINE_COLOR, Finding

from . import wording
from .header import Header

TOP_PIXELS, BOTTOM_PIXELS, MARGIN_PIXELS = 112, 62, 16
NOTICE_SIZE = (640, 400)
NOTICE_COLUMNS = 58
WITHDRAWAL_NUMBER = 99
GRAY = (190, 190, 190)

font = cache(ImageFont.load_default)


def build_key_image(header: Header, number: int, finding: Finding) -> Dataset:
    """The finding's slice and outline, under its verdict, side, size and score."""
    result = header.result
    count = f" ({number} of {len(result.findings)})" if len(result.findings) > 1 else ""
    lines = (wording.series_description(result) + count, wording.finding_text(finding), wording.type_text(result))
    canvas = _captioned(header, Image.open(io.BytesIO(finding.picture or b"")), *lines)
    return header.identify(_secondary_capture(header, number, canvas), finding)


def build_withdrawal(header: Header) -> Dataset:
    """The impression as a picture, which says that the earlier key images no longer hold."""
    notice = Image.new("RGB", NOTICE_SIZE)
    sentences = wording.impression(header.result)[1:] + wording.caveats(header.result)
    text = "\n".join(textwrap.fill(sentence, NOTICE_COLUMNS) for sentence in sentences)
    ImageDraw.Draw(notice).multiline_text((MARGIN_PIXELS, MARGIN_PIXELS), text, "white", font(20), spacing=6)
    lines = (
        "The earlier key images are withdrawn.",
        f"Report {header.revision} replaces all earlier ones of this study.",
    )
    canvas = _captioned(header, notice, wording.series_description(header.result), *lines)
    return header.identify(_secondary_capture(header, WITHDRAWAL_NUMBER, canvas))


def _secondary_capture(header: Header, number: int, canvas: Image.Image) -> Dataset:
    image = hd.sc.SCImage(
        pixel_array=np.asarray(canvas),
        photometric_interpretation=hd.PhotometricInterpretationValues.RGB,
        bits_allocated=8,
        coordinate_system=hd.CoordinateSystemNames.PATIENT,
        patient_orientation=("L", "P"),
        study_instance_uid=header.result.study_uid,
        **header.arguments("key_image", series=1, instance=number),
    )
    image.PatientOrientation = []  # the picture has its own marks, and a viewer's would lie across the captions
    image.BodyPartExamined = "BRAIN"
    image.pop("Laterality", None)
    image.BurnedInAnnotation = "NO"  # the attribute means text that identifies the patient (PS3.3 C.7.6.1)
    return image


def _captioned(header: Header, section: Image.Image, title: str, subtitle: str, note: str) -> Image.Image:
    canvas = Image.new("RGB", (section.width, TOP_PIXELS + section.height + BOTTOM_PIXELS))
    canvas.paste(section, (0, TOP_PIXELS))
    bottom = TOP_PIXELS + section.height
    for top, size, color, line in (
        (10, 32, OUTLINE_COLOR, title),
        (52, 24, "white", subtitle),
        (84, 19, GRAY, note),
        (bottom + 6, 22, "white", wording.DISCLAIMER),
        (bottom + 36, 15, GRAY, wording.model_text(header.result)),
    ):
        ImageDraw.Draw(canvas).text((MARGIN_PIXELS, top), line, color, font(size))
    return canvas
