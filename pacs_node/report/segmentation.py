"""A finding's outline as a DICOM Segmentation."""

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.valuerep import DSfloat

from .. import __version__
from ..analyze.results import Evidence, Outline
from ..digests import derived_uid
from ..select.identity import is_uid
from . import concepts
from .header import Header


def build_segmentation(header: Header, number: int, evidence: Evidence) -> Dataset:
    outlines = sorted(evidence.outlines, key=lambda outline: outline.slice_index)
    model = header.outcome.model
    description = hd.seg.SegmentDescription(
        segment_number=1,
        segment_label=f"AI research: finding {number}",
        segmented_property_category=concepts.ALTERED_STRUCTURE,
        segmented_property_type=concepts.NEOPLASM,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            model.name[:64], codes.DCM.ArtificialIntelligence, model.version
        ),
        tracking_uid=derived_uid(header.seed, "finding", number),
        tracking_id=f"Finding {number}",
        anatomic_regions=[concepts.BRAIN],
    )
    segmentation = hd.seg.Segmentation(
        source_images=[_source_slice(header, evidence, index, outline) for index, outline in enumerate(outlines)],
        pixel_array=np.stack([_filled(outline, evidence.grid.shape) for outline in outlines]),
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[description],
        device_serial_number=__version__,
        content_label="AI_RESEARCH",
        content_description="Research use only, not a diagnosis",
        omit_empty_frames=False,
        **header.arguments("segmentation", series=1 + number),
    )
    _point_at_real_images(segmentation, evidence, outlines)
    return header.identify(segmentation)


def _filled(outline: Outline, shape: tuple[int, int]) -> NDArray[np.bool_]:
    """A contour within another is a hole."""
    filled = np.zeros(shape, bool)
    for contour in outline.contours:
        layer = Image.new("1", shape[::-1])
        ImageDraw.Draw(layer).polygon([*contour, contour[0]], fill=1)
        filled ^= np.asarray(layer)
    return filled


def _source_slice(header: Header, evidence: Evidence, index: int, outline: Outline) -> Dataset:
    """Each slice poses as a classic image whose UID is its index, so that Enhanced MR needs no path of its own."""
    grid, frame_of_reference = evidence.grid, evidence.series.frame_of_reference_uid
    image = header.stand_in(evidence.series.uid, uid.MRImageStorage, str(index))
    image.FrameOfReferenceUID = frame_of_reference if is_uid(frame_of_reference) else derived_uid(evidence.series.uid)
    image.Rows, image.Columns = grid.shape
    for keyword, numbers in (
        ("PixelSpacing", grid.spacing_mm),
        ("SliceThickness", [grid.slice_spacing_mm]),
        ("ImageOrientationPatient", grid.orientation),
        ("ImagePositionPatient", grid.positions_mm[outline.slice_index]),
    ):
        setattr(image, keyword, [DSfloat(number, auto_format=True) for number in numbers])
    return image


def _point_at_real_images(segmentation: Dataset, evidence: Evidence, outlines: list[Outline]) -> None:
    def reference(item: Dataset, with_frame: bool) -> Dataset:
        outline = outlines[int(item.ReferencedSOPInstanceUID)]
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = (
            evidence.series.sop_class_uid,
            outline.sop_instance_uid,
        )
        if with_frame and outline.frame:
            item.ReferencedFrameNumber = outline.frame
        return item

    for frame in segmentation.PerFrameFunctionalGroupsSequence:
        reference(frame.DerivationImageSequence[0].SourceImageSequence[0], with_frame=True)
    series = segmentation.ReferencedSeriesSequence[0]
    instances = [reference(item, with_frame=False) for item in series.ReferencedInstanceSequence]
    series.ReferencedInstanceSequence = list({item.ReferencedSOPInstanceUID: item for item in instances}.values())
    segmentation.pop("SourceImageSequence", None)
