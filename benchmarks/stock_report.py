"""The stock pipeline's report: the least that highdicom needs for a structured report and a key image."""

from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
from highdicom import sr
from PIL import Image, ImageDraw
from pydicom import Dataset
from pydicom.sr.codedict import codes

from pacs_node.report import concepts

from .stock import Found


def stock_objects(folder: Path, found: Found | None) -> list[Dataset]:
    source = pydicom.dcmread(min(folder.iterdir()), stop_before_pixels=True)
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(hd.UID(), "Finding"),
        finding_type=concepts.TUMOR_TYPES[found.tumor_type] if found else None,
        measurements=[sr.Measurement(concepts.STUDY_SCORE, found.score if found else 0.0, concepts.ZERO_TO_ONE)],
    )
    observer = sr.ObserverContext(codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(hd.UID()))
    content = sr.MeasurementReport(sr.ObservationContext(observer_device_context=observer), concepts.MRI, [group])
    report = sr.ComprehensiveSR([source], content[0], hd.UID(), 900, hd.UID(), 1, "stock")
    if not found:
        return [report]
    picture = Image.fromarray((found.picture * 255).byte().numpy()).convert("RGB")
    ImageDraw.Draw(picture).rectangle(found.box.tolist(), outline="yellow")
    pixels = np.asarray(picture.resize((640, 640)))
    key_image = hd.sc.SCImage.from_ref_dataset(
        source, pixels, "RGB", 8, "PATIENT", hd.UID(), 901, hd.UID(), 1, "stock", patient_orientation=("L", "P")
    )
    return [report, key_image]
