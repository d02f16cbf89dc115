"""Make the two sample studies from their sources, which README.md in this folder names.

Usage: python sample_dicom/make_samples.py brain1_image.nrrd brain1_label.nrrd ch2.nii.gz
"""

import sys
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.valuerep import DSfloat

from monai_bundle.scripts.digests import derived_uid
from monai_bundle.scripts.volumes.files import read_image_file
from monai_bundle.scripts.volumes.volume import Volume


def as_scanned(volume: Volume) -> Volume:
    """Store an axial volume as a scanner does: rows from front to back, and columns toward the patient's left."""
    pixels, positions_mm = volume.pixels, volume.positions_mm
    for axis, direction in ((1, volume.column_direction), (2, volume.row_direction)):
        if direction.sum() < 0:
            pixels = np.flip(pixels, axis)
            positions_mm = positions_mm + direction * (pixels.shape[axis] - 1) * volume.spacing_mm[axis - 1]
    along_row, along_column = np.abs(volume.row_direction), np.abs(volume.column_direction)
    return replace(
        volume, pixels=pixels, positions_mm=positions_mm, row_direction=along_row, column_direction=along_column
    )


def mr_images(volume: Volume, name: str, description: str) -> list[Dataset]:
    """A classic MR series, in a study of its own, of a patient called ``name``."""
    images = []
    for index, pixels in enumerate(volume.pixels):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        image.update(
            dict.fromkeys("PatientBirthDate PatientSex ReferringPhysicianName Manufacturer ScanOptions".split())
        )
        image.update(dict.fromkeys("RepetitionTime EchoTime EchoTrainLength PatientPosition MRAcquisitionType".split()))
        image.PatientName, image.PatientID = f"Sample^{name}", f"SAMPLE-{name.upper()}"
        image.StudyInstanceUID, image.SeriesInstanceUID = derived_uid(name), derived_uid(name, description)
        image.StudyDate, image.StudyTime, image.StudyID, image.AccessionNumber = "20200101", "120000", "1", name[:16]
        image.StudyDescription, image.SeriesDescription, image.SeriesNumber = "MRI brain", description, 1
        image.SOPClassUID, image.SOPInstanceUID = uid.MRImageStorage, derived_uid(name, description, index)
        image.Modality, image.BodyPartExamined, image.InstanceNumber = "MR", "BRAIN", index + 1
        image.ImageType, image.ScanningSequence, image.SequenceVariant = ["DERIVED", "SECONDARY", "OTHER"], "RM", "NONE"
        image.FrameOfReferenceUID, image.PositionReferenceIndicator = derived_uid(name, "frame"), None
        for keyword, numbers in (
            ("ImagePositionPatient", volume.positions_mm[index]),
            ("ImageOrientationPatient", (*volume.row_direction, *volume.column_direction)),
            ("PixelSpacing", volume.spacing_mm),
            ("SliceThickness", [volume.axes[volume.normal_axis].spacing_mm]),
        ):
            setattr(image, keyword, [DSfloat(round(float(number), 6), auto_format=True) for number in numbers])
        image.set_pixel_data(pixels.clip(0).round().astype(np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
        images.append(image)
    return images


def segmentation(images: list[Dataset], mask: np.ndarray, label: str = "Tumor") -> Dataset:
    kind = codes.SCT.Neoplasm if label == "Tumor" else codes.SCT.Tissue
    segment = hd.seg.SegmentDescription(1, label, codes.SCT.MorphologicallyAbnormalStructure, kind, "MANUAL")
    series_uid = derived_uid(str(images[0].SeriesInstanceUID), label)
    return hd.seg.Segmentation(
        images, mask, "BINARY", [segment], series_uid, 2, derived_uid(series_uid), 1, "Sample", "Sample", "1", "1"
    )


def write_study(source: Path, name: str, description: str, label: Path | None = None) -> None:
    volume = as_scanned(read_image_file(source))
    folder = Path(__file__).parent / name.lower()
    folder.mkdir(exist_ok=True)
    top = float(np.percentile(volume.pixels, 99.8))
    images = mr_images(volume, name, description)
    if label:
        segmentation(images, as_scanned(read_image_file(label)).pixels > 0).save_as(f"{folder}-seg.dcm")
    for image in images:
        image.WindowCenter, image.WindowWidth = round(top / 2), round(top)
        image.compress(uid.JPEGLSLossless, generate_instance_uid=False)
        image.save_as(folder / f"{image.InstanceNumber:03}.dcm", enforce_file_format=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    write_study(Path(sys.argv[1]), "Glioblastoma", "Axial T1 with contrast", Path(sys.argv[2]))
    write_study(Path(sys.argv[3]), "Healthy", "3D T1")
