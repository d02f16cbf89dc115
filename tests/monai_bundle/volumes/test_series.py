"""From files as scanners write them to volumes. The pipeline's tests take them on to the verdict."""

import subprocess
import sys
import tracemalloc
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate
from pydicom.tag import Tag
from scipy.spatial.transform import Rotation

from monai_bundle.scripts.pipeline.series import assess_volume
from monai_bundle.scripts.results import SourceImage
from monai_bundle.scripts.transforms.resample import linear_weights, resample
from monai_bundle.scripts.volumes import opening
from monai_bundle.scripts.volumes.elements import numbers, text
from monai_bundle.scripts.volumes.instances import Frame
from monai_bundle.scripts.volumes.series import read_series
from monai_bundle.scripts.volumes.stacks import split_stacks
from monai_bundle.scripts.volumes.stored import DECODERS
from monai_bundle.scripts.volumes.volume import Skipped, Volume, lost, regular_volume
from tests.peers import program
from tests.studies import changed, encoded, enhanced, series, set_pixels, tumor_volume, write

SMALL = regular_volume((tumor_volume().pixels[7:19, ::3, ::3] / 9).clip(0, 255).round(), (6.5, 2.3, 2.3))
rotations = st.tuples(*[st.floats(-180, 180)] * 3).map(
    lambda a: Rotation.from_euler("xyz", a, degrees=True).as_matrix()
)


@pytest.fixture
def read(tmp_path_factory):
    return lambda images: list(read_series(write(images, tmp_path_factory.mktemp("series"))))


def assert_same(volume, expected=SMALL, atol=1e-3):
    np.testing.assert_allclose(volume.pixels, expected.pixels, atol=atol)
    np.testing.assert_allclose(volume.positions_mm, expected.positions_mm, atol=1e-3)


def test_reading_imports_neither_torch_nor_monai():
    code = (
        "import sys, monai_bundle.scripts.pipeline.api_1, pacs_node.jobs.worker; "
        + "print({'torch', 'monai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


DCMTK = {
    uid.ImplicitVRLittleEndian: "dcmconv +ti",
    uid.ExplicitVRLittleEndian: "dcmconv +te",
    uid.ExplicitVRBigEndian: "dcmconv +tb",
    uid.DeflatedExplicitVRLittleEndian: "dcmconv +td",
    uid.RLELossless: "dcmcrle",
    uid.JPEGLosslessSV1: "dcmcjpeg +e1",
    uid.JPEGLossless: "dcmcjpeg +el",
    uid.JPEGBaseline8Bit: "dcmcjpeg +eb +q 100 +un",
    uid.JPEGExtended12Bit: "dcmcjpeg +ee +q 100 +un",
    uid.JPEGLSLossless: "dcmcjpls +el",
    uid.JPEGLSNearLossless: "dcmcjpls +en +un",
}


@pytest.mark.parametrize("syntax", DECODERS, ids=lambda syntax: syntax.keyword)
def test_every_accepted_syntax_is_decoded(syntax, tmp_path):
    images = series(SMALL)
    for image in images:
        if syntax == uid.JPEGBaseline8Bit:
            set_pixels(image, image.pixel_array.astype(np.uint8))
        if syntax == uid.JPEGExtended12Bit:
            image.BitsStored, image.HighBit = 12, 11
        if "HTJ2K" in syntax.keyword:
            image.PixelData = encapsulate([imagecodecs.htj2k_encode(image.pixel_array, reversible=True)])
            image["PixelData"].VR, image.file_meta.TransferSyntaxUID = "OB", syntax
        elif syntax not in DCMTK:
            image.compress(
                syntax, generate_instance_uid=False, **({"j2k_psnr": [110]} if syntax == uid.JPEG2000 else {})
            )
    paths = write(images, tmp_path)
    for path in paths if syntax in DCMTK else ():
        name, *flags = DCMTK[syntax].split()
        subprocess.run([program(name), *flags, path, path], check=True)
    assert opening.read_header(paths[0]).file_meta.TransferSyntaxUID == syntax
    assert opening.read_header(paths[0]).PatientID == "SAMPLE-ONE"
    (volume,) = read_series(paths)
    lossy = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000)
    assert np.corrcoef(volume.pixels.ravel(), SMALL.pixels.ravel())[0, 1] > 0.999
    if not lossy:
        assert_same(volume)


def test_a_data_set_with_no_file_header_is_read(read):
    (volume,) = read([content[content.index(b"\x08\x00\x08\x00CS") :] for content in map(encoded, series(SMALL))])
    assert_same(volume)


def test_other_objects_among_the_images_are_ignored(read):
    images = series(SMALL)
    classes = (uid.RawDataStorage, uid.GrayscaleSoftcopyPresentationStateStorage, uid.MediaStorageDirectoryStorage)
    extras = [
        changed(images[:1], SOPClassUID=sop, SOPInstanceUID=f"1.{i}", PixelData=...)[0] for i, sop in enumerate(classes)
    ]
    (volume,) = read([*extras, *images])
    assert_same(volume)


def test_true_positions_are_kept_around_a_missing_slice(read):
    images = series(SMALL)
    (volume,) = read(images[:4] + images[5:])
    assert np.diff(volume.positions_mm[:, 2]).tolist() == [6.5] * 3 + [13] + [6.5] * 6


@pytest.mark.parametrize(
    "difference",
    [{"EchoTime": 90}, {"TemporalPositionIdentifier": 2}, {"AcquisitionNumber": 2}, {"InstanceNumber": 99}],
    ids=str,
)
def test_repeats_in_one_series_are_split(read, difference):
    first = series(SMALL)
    second = series(
        replace(SMALL, pixels=SMALL.pixels * 2), description="2", SeriesInstanceUID=first[0].SeriesInstanceUID
    )
    one, two = read([image for pair in zip(changed(second, **difference), first, strict=True) for image in pair])
    assert_same(one)
    assert_same(two, replace(SMALL, pixels=SMALL.pixels * 2))


def test_planes_and_phase_are_split_off(read):
    sagittal = regular_volume(SMALL.pixels, (6.5, 2.3, 2.3), np.array([[-1.0, 0, 0], [0, 0, -1], [0, 1, 0]]))
    phase = series(SMALL, description="phase", ImageType=["ORIGINAL", "PRIMARY", "P"])
    skipped, *volumes = read(series(SMALL) + series(sagittal, description="other") + phase)
    assert skipped == Skipped("phase image or map, not structural")
    assert sorted(volume.normal_axis for volume in volumes) == [0, 2]


def test_a_time_series_precludes_no_negative_but_a_stack_that_falls_apart_does(read):
    images = series(SMALL)
    cine = changed(images, ImagePositionPatient=[0, 0, 0])
    assert read(cine) == [Skipped("time series, not structural")]
    for index, image in enumerate(images):
        image.ImageOrientationPatient = [1, 0, 0, 0, 1, round(0.006 * index - 0.033, 3)]
    assert all(assess_volume(part, None).precludes_negative for part in read(images))


def test_numbers_and_spacing_tags_do_not_order_slices(read):
    images = series(SMALL, SpacingBetweenSlices=-6.5)
    for image, number in zip(images, np.random.default_rng(0).permutation(12).tolist(), strict=True):
        image.InstanceNumber = number
    (volume,) = read(sorted(images, key=lambda image: image.InstanceNumber))
    assert_same(volume)


def test_interleaved_frames_are_ordered_and_keep_their_numbers(read):
    images = series(SMALL)
    (volume,) = read([enhanced(images[::2] + images[1::2])])
    assert_same(volume)
    assert tuple(image.frame for image in volume.images) == (1, 7, 2, 8, 3, 9, 4, 10, 5, 11, 6, 12)
    assert volume.spacing_mm == (2.3, 2.3)


@pytest.mark.parametrize("encoding", ["slope", "signed", "inverted", "padded"])
def test_pixel_encodings_give_the_same_values(read, encoding):
    images = series(SMALL)
    for index, image in enumerate(images):
        pixels = image.pixel_array.copy()
        if encoding == "slope":
            set_pixels(image, pixels * (index + 1))
            image.RescaleSlope, image.RescaleIntercept = f"{1 / (index + 1):.9f}", 0
        elif encoding == "signed":
            set_pixels(image, pixels.astype(np.int16) - 1000)
        elif encoding == "inverted":
            set_pixels(image, 255 - pixels, "MONOCHROME1")
        else:
            set_pixels(image, np.where((pixels == 0) & (np.arange(86) < 40), 60000, pixels).astype(np.uint16))
            image.add_new("PixelPaddingValue", "US", 60000)
    (volume,) = read(images)
    assert_same(replace(volume, pixels=volume.pixels - volume.pixels.min()))


@pytest.mark.parametrize("kept_bytes", [-2000, 900, 400])
def test_a_truncated_image_precludes_a_negative(read, kept_bytes):
    images = series(SMALL)
    results = read([encoded(images[0])[:kept_bytes], *images[1:]])
    assert any(isinstance(result, Skipped) and result.precludes_negative for result in results)


def test_a_single_image_precludes_a_negative(read):
    assessment = assess_volume(*read(series(SMALL)[:1]), None)
    assert (assessment.reason, assessment.precludes_negative) == ("too few slices: 1, and 10 are needed", True)


def test_what_follows_a_stray_delimiter_is_not_taken_for_pixels(read):
    images = series(SMALL)
    blob = b"\x29\0\x10\x10OB\0\0" + (1 << 16).to_bytes(4, "little") + bytes(1 << 16)
    broken = encoded(images[0]).replace(b"\xe0\x7f\x10\0OW", b"\xfe\xff\x0d\xe0\0\0\0\0" + blob + b"\xe0\x7f\x10\0OW")
    assert read([broken, *images[1:]])[0].precludes_negative


def test_a_sound_copy_makes_up_for_a_broken_one(read):
    images = series(SMALL)
    broken = encoded(changed(images[:1], PixelData=...)[0])
    for arrivals in ([broken, *images], [*images, broken]):
        (volume,) = read(arrivals)
        assert_same(volume)


@pytest.mark.parametrize("term", ["T1 MAP", "PHASE MAP", "MODULUS SUBTRACT", "R2 MAP", "t2_star map", "DIFFUSION"])
def test_a_defined_term_excludes_however_it_is_spelled(read, term):
    (result,) = read(series(SMALL, ImageType=["DERIVED", "PRIMARY", term]))
    assert "not structural" in result.reason and not result.precludes_negative


def test_the_scanning_sequence_inside_a_legacy_converted_object_excludes(read):
    image, classic = enhanced(series(SMALL, ScanningSequence=...)), Dataset()
    image.SOPClassUID, classic.ScanningSequence = uid.LegacyConvertedEnhancedMRImageStorage, ["EP", "SE"]
    assert isinstance(read([image])[0], Volume)
    image.SharedFunctionalGroupsSequence[0].UnassignedSharedConvertedAttributesSequence = [classic]
    assert read([image]) == [Skipped("echo-planar imaging, not structural")]


@pytest.mark.parametrize(("keyword", "vr"), [("PixelSpacing", "UT"), ("ImagePositionPatient", "LT"), ("Rows", "IS")])
def test_a_number_with_a_text_vr_is_read(read, keyword, vr):
    images = series(SMALL)
    for image in images:
        value = image[keyword].value
        image.add_new(keyword, vr, value if vr == "IS" else "\\".join(map(str, value)))
    assert_same(read(images)[0])


def test_frames_in_a_classic_object_follow_its_first_position_and_give_no_side_if_sagittal(read):
    (first, *_) = series(SMALL, SpacingBetweenSlices=6.5)
    set_pixels(first, SMALL.pixels.astype(np.uint16))
    (volume,) = read([first])
    assert_same(volume)
    (sagittal,) = read(changed([first], ImageOrientationPatient=[0, 1, 0, 0, 0, -1]))
    assert (volume.has_orientation, sagittal.has_orientation) == (True, False)
    assert read(changed([first], FrameTime=40)) == [Skipped("time series, not structural")]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEG2000Lossless], ids=str)
def test_gray_stored_as_rgb_is_read_and_a_color_map_is_not(read, syntax):
    def as_rgb(weights):
        images = series(SMALL, SOPClassUID=uid.SecondaryCaptureImageStorage)
        for image in images:
            set_pixels(image, (image.pixel_array[..., None] * weights).astype(np.uint8), "RGB")
            if syntax.is_compressed:
                image.compress(syntax, generate_instance_uid=False)
        return read(images)

    assert_same(*as_rgb([1, 1, 1]))
    assert as_rgb([1, 0.2, 0]) == [Skipped("color image, not structural")]


def test_a_header_of_endless_items_is_given_up_and_the_file_still_joins_its_study(read, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "MAX_HEADER_ITEMS", 20_000)
    name, empty_item = b"\x10\x00\x10\x00PN", b"\xfe\xff\x00\xe0\0\0\0\0"
    endless = b"\x08\x00\x40\x11SQ\0\0\xff\xff\xff\xff" + empty_item * 500_000 + b"\xfe\xff\xdd\xe0\0\0\0\0"
    content = encoded(series(SMALL)[0]).replace(name, endless + name)
    tracemalloc.start()
    header = opening.parse_header(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (header.PatientName, header.StudyInstanceUID) == ("Sample^One", series(SMALL)[0].StudyInstanceUID)
    assert peak < 50 << 20
    assert read([content]) == [lost("a file's header has too many elements")]


@pytest.mark.parametrize(
    "absurd",
    [
        {"Rows": 65535, "Columns": 65535},
        {"NumberOfFrames": 2_000_000_000},
        {"PixelSpacing": [0, 0]},
        {"PixelSpacing": [1e9, 1e9]},
        {"ImageOrientationPatient": [1, 0, 0, 1, 0.5, 0]},
        {"ImagePositionPatient": ...},
    ],
    ids=str,
)
def test_absurd_geometry_is_refused(read, absurd):
    results = read(series(SMALL, **absurd))
    assert results and all(isinstance(result, Skipped) and result.precludes_negative for result in results)


@pytest.mark.parametrize(
    ("syntax", "size", "claim"),
    [
        (uid.JPEG2000Lossless, b"\0\0\0\x56" * 2, b"\0\0\xff\xff" * 2),
        (uid.JPEGLSLossless, b"\0\x56" * 2, b"\xff\xfe" * 2),
    ],
)
def test_a_codestream_that_claims_a_giant_image_is_not_decoded(read, syntax, size, claim):
    images = series(SMALL)
    images[0].compress(syntax)
    images[0].PixelData = images[0].PixelData.replace(size, claim, 1)
    (result,) = read(images)
    assert "claims over" in result.reason


def test_a_deflate_bomb_is_refused(read, monkeypatch):
    monkeypatch.setattr(opening, "MAX_INFLATED_BYTES", 1 << 20)
    image = series(SMALL)[0]
    image.file_meta.TransferSyntaxUID, image.PixelData = uid.DeflatedExplicitVRLittleEndian, bytes(8 << 20)
    assert len(encoded(image)) < 20 * len(zlib.compress(image.PixelData))
    (result,) = read([image])
    assert "inflates to over 1 MB" in result.reason


@given(place=st.integers(132, 1100), junk=st.binary(min_size=1, max_size=8))
def test_a_damaged_header_never_raises(read, place, junk):
    content = encoded(series(SMALL)[0])
    (result,) = read([content[:place] + junk + content[place + len(junk) :]])
    assert assess_volume(result, None).reason


@given(
    rotation=rotations,
    steps=st.lists(st.floats(0.3, 12), min_size=2, max_size=15),
    echoes=st.integers(1, 3),
    random=st.randoms(use_true_random=False),
)
def test_frames_in_any_order_give_the_same_ordered_stacks(rotation, steps, echoes, random):
    def image(name):
        return SourceImage(series_uid="", sop_class_uid="", sop_instance_uid=name, instance_number=random.randrange(99))

    row, column, normal = rotation
    stacks = [
        [
            Frame(Path(), image(f"{echo}.{index}"), (96, 96), tuple(normal * depth + 40 * row), (*row, *column),
                  (1, 1), None, (1, 0), frozenset(), (echo, 0, index))
            for index, depth in enumerate(np.cumsum(steps))
        ]
        for echo in range(echoes)
    ]  # fmt: skip
    frames = [frame for stack in stacks for frame in stack]
    random.shuffle(frames)
    assert split_stacks(frames) == stacks


@given(rotation=rotations, spacing=st.tuples(*[st.floats(0.4, 7)] * 3), index=st.tuples(*[st.integers(0, 3)] * 3))
def test_the_axes_place_each_voxel_where_its_slice_does(rotation, spacing, index):
    volume = regular_volume(np.zeros((4, 4, 4)), spacing, rotation, np.array([5.0, -60, 20]))
    expected = np.array([5, -60, 20]) + np.multiply(index, spacing) @ rotation
    placed = sum(axis.direction * axis.coordinates_mm[index[axis.index]] for axis in volume.axes)
    np.testing.assert_allclose(placed, expected, atol=1e-6)
    assert all(axis.direction[patient_axis] > 0 for patient_axis, axis in enumerate(volume.axes))


@given(steps=st.lists(st.floats(0.5, 9), min_size=2, max_size=20), sign=st.sampled_from([1, -1]), at=st.floats(0, 1))
def test_resampling_follows_true_positions(steps, sign, at):
    source = sign * np.cumsum(steps)
    target = np.array([source[0] + at * (source[-1] - source[0])])
    np.testing.assert_allclose(linear_weights(source, target, 1.0) @ source, target, atol=1e-3)


def test_a_four_dimensional_or_broken_nifti_is_refused(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(np.ones((3, 12, 8, 8), np.int16), isVector=False), tmp_path / "time.nii")
    (tmp_path / "broken.nii.gz").write_bytes(b"no image")
    assert "three-dimensional" in read_series([tmp_path / "time.nii"])[0].reason
    assert "not a readable" in read_series([tmp_path / "broken.nii.gz"])[0].reason


@given(
    keyword=st.sampled_from(["PatientID", "AccessionNumber", "ImageType", "StudyDate", "PixelSpacing", "Rows"]),
    raw=st.text("aZ 09.-\\\0", max_size=12).map(str.encode),
)
def test_a_plain_element_reads_as_pydicom_would_convert_it(keyword, raw):
    raw += b" " * (len(raw) % 2)
    unread, converted = (
        Dataset({Tag(keyword): RawDataElement(Tag(keyword), None, len(raw), raw, 0, True, True)}) for _ in "12"
    )
    with suppress(Exception):
        converted[keyword]
    if keyword in ("PixelSpacing", "Rows"):
        assert all(numbers(unread, keyword, count) == numbers(converted, keyword, count) for count in (1, 2))
    else:
        assert text(unread, keyword) == text(converted, keyword)


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.JPEGLSLossless, uid.RLELossless], ids=lambda s: s.keyword)
def test_compressed_signed_frames_are_decoded_and_a_cut_file_is_not(read, syntax):
    image = enhanced(series(SMALL))
    image.set_pixel_data(image.pixel_array.astype(np.int16) - 100, "MONOCHROME2", 12, generate_instance_uid=False)
    image.compress(syntax, generate_instance_uid=False)
    assert_same(read([image])[0], replace(SMALL, pixels=SMALL.pixels - 100))
    assert "cut short" in read([encoded(image)[:-40]])[0].reason


@given(sizes=st.tuples(*[st.integers(1, 130)] * 3))
def test_resampling_in_bands_equals_the_whole_product(sizes):
    voxels = torch.rand(70, 90, 100, generator=torch.Generator().manual_seed(0))
    weights = [
        linear_weights(np.arange(n)[::-1], np.linspace(-20, n + 5, m), 1.0, 2.0)
        for n, m in zip(voxels.shape, sizes, strict=True)
    ]
    expected = np.einsum("ai,bj,ck,ijk->abc", *weights, voxels.numpy(), optimize=True)
    np.testing.assert_allclose(resample(voxels, weights), expected, atol=1e-5)
