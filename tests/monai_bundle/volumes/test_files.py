"""Where the voxels of NIfTI and NRRD files lie."""

import nibabel
import numpy as np
import pytest

from monai_bundle.scripts.volumes.files import read_image_file
from monai_bundle.scripts.volumes.volume import UnusableImageError

RAS = np.diag([2.0, 2, 2, 1])
MIRRORED = np.diag([-2.0, 2, 2, 1])


def nifti(tmp_path, sform=None, qform=None, sform_code=2):
    image = nibabel.Nifti1Image(np.zeros((6, 5, 4), np.int16), None)
    image.set_qform(RAS if qform is None else qform, code=0 if qform is None else 1)
    image.set_sform(sform, code=0 if sform is None else sform_code)
    nibabel.save(image, tmp_path / "head.nii")
    return read_image_file(tmp_path / "head.nii")


@pytest.mark.parametrize("sform_code", [1, 2, 4])
def test_the_sform_wins(tmp_path, sform_code):
    assert nifti(tmp_path, RAS, MIRRORED, sform_code).row_direction.tolist() == [-1, 0, 0]


def test_the_qform_serves_alone_and_with_neither_there_is_no_orientation(tmp_path):
    alone, neither = nifti(tmp_path, qform=MIRRORED), nifti(tmp_path)
    assert (alone.row_direction.tolist(), alone.has_orientation) == ([1, 0, 0], True)
    assert (neither.spacing_mm, neither.has_orientation) == ((2, 2), False)


def test_a_slightly_sheared_sform_is_taken_and_a_flat_one_refused(tmp_path):
    sheared = RAS.copy()
    sheared[0, 1], sheared[1, 2] = 0.02, 0.2
    volume = nifti(tmp_path, sheared, MIRRORED)
    np.testing.assert_allclose([volume.row_direction, volume.positions_mm[1]], [(-1, 0, 0), (0, -0.2, 2)], atol=0.01)
    sheared[0, 1] = 2
    with pytest.raises(UnusableImageError, match="perpendicular"):
        nifti(tmp_path, sheared)


@pytest.mark.parametrize(
    ("fields", "has_orientation"),
    [
        ("space: right-anterior-superior\nspace directions: (2,0,0) (0,2,0) (0,0,2)", True),
        ("space: 3D-right-handed\nspace directions: (2,0,0) (0,2,0) (0,0,2)", False),
        ("space dimension: 3\nspace directions: (2,0,0) (0,2,0) (0,0,2)", False),
        ("spacings: 2 2 2", False),
    ],
)
def test_an_nrrd_has_an_orientation_only_in_an_anatomical_space(tmp_path, fields, has_orientation):
    header = f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 6 5 4\nencoding: raw\n{fields}\n\n"
    (tmp_path / "head.nrrd").write_bytes(header.encode() + bytes(120))
    assert read_image_file(tmp_path / "head.nrrd").has_orientation == has_orientation
