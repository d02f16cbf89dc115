"""A finding's mask as a DICOM Segmentation."""

import highdicom as hd
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.valuerep import DSfloat

from monai_bundle.interface import Finding, SourceImage, derived_uid, is_uid

from .. import __version__
from . import concepts
from .header import Header


def build_segmentation(header: Header, number: int, finding: Finding) -> Dataset:
    """A binary segmentation of a finding whose images can be referred to."""
    images, model = [section.image for section in finding.mask.slices if section.image], header.result.bundle
    description = hd.seg.SegmentDescription(
        segment_number=1,
        segment_label=f"AI research: finding {number}",
        segmented_property_category=concepts.ALTERED_STRUCTURE,
        segmented_property_type=concepts.NEOPLASM,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            model.name[:64], codes.DCM.ArtificialIntelligence, model.version
        ),
        tracking_uid=finding.tracking_uid,
        tracking_id=f"Finding {number}",
        anatomic_regions=[concepts.BRAIN],
    )
    segmentation = hd.seg.Segmentation(
        source_images=[_source_slice(header, finding, images[0].series_uid, index) for index in range(len(images))],
        pixel_array=finding.mask.to_array(),
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[description],
        device_serial_number=__version__,
        content_label="AI_RESEARCH",
        content_description="Research use only, not a diagnosis",
        omit_empty_frames=False,
        **header.arguments("segmentation", series=1 + number),
    )
    _point_at_real_images(segmentation, images)
    return header.identify(segmentation, finding)


def _source_slice(header: Header, finding: Finding, series_uid: str, index: int) -> Dataset:
    """Each slice poses as a classic image whose UID is its index, so that Enhanced MR needs no path of its own."""
    mask, frame_of_reference = finding.mask, finding.frame_of_reference_uid
    image = header.placeholder(series_uid, uid.MRImageStorage, str(index))
    image.FrameOfReferenceUID = frame_of_reference if is_uid(frame_of_reference) else derived_uid(series_uid)
    image.Rows, image.Columns = mask.shape
    for keyword, numbers in (
        ("PixelSpacing", mask.spacing_mm),
        ("SliceThickness", [mask.slice_spacing_mm]),
        ("ImageOrientationPatient", mask.orientation),
        ("ImagePositionPatient", mask.slices[index].position_mm),
    ):
        setattr(image, keyword, [DSfloat(number, auto_format=True) for number in numbers])
    return image


def _point_at_real_images(segmentation: Dataset, images: list[SourceImage]) -> None:
    for frame in segmentation.PerFrameFunctionalGroupsSequence:
        item = frame.DerivationImageSequence[0].SourceImageSequence[0]
        image = images[int(item.ReferencedSOPInstanceUID)]
        item.update(_reference(image))
        if image.frame:
            item.ReferencedFrameNumber = image.frame
    segmentation.ReferencedSeriesSequence = []
    for series_uid in dict.fromkeys(image.series_uid for image in images):
        instances = {image.sop_instance_uid: image for image in images if image.series_uid == series_uid}
        series = Dataset()
        series.SeriesInstanceUID = series_uid
        series.ReferencedInstanceSequence = list(map(_reference, instances.values()))
        segmentation.ReferencedSeriesSequence.append(series)
    segmentation.pop("SourceImageSequence", None)


def _reference(image: SourceImage) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = image.sop_class_uid, image.sop_instance_uid
    return item
