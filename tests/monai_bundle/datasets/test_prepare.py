"""From a site's own files to a manifest."""

import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from monai_bundle.scripts.datasets.manifest import read_manifests
from monai_bundle.scripts.datasets.prepare import prepare
from monai_bundle.scripts.errors import InputError
from sample_dicom.make_samples import segmentation
from tests import studies
from tests.datasets import blobs, lesion_mask, write_picture, write_volume

FOLDERS = {"glioma_tumor": "glioma", "Meningioma": "meningioma", "NOTUMOR": "no_tumor"}


def prepared(source, **options):
    target = source.parent / f"listed{len(list(source.parent.iterdir()))}"
    return read_manifests(prepare(source, target, **options).parent)


@pytest.fixture
def kaggle(tmp_path):
    names = [
        f"{split}/{folder}/{n}.jpg"
        for split, count in (("Training", 7), ("Testing", 2))
        for folder in FOLDERS
        for n in range(count)
    ]
    for seed, name in enumerate(names):
        write_picture(tmp_path / "kaggle" / name, blobs(seed), "PNG" if seed % 2 else "JPEG")
    for stray in ("Training/Meningioma/Thumbs.db", "Training/.DS_Store", "__MACOSX/Training/a.jpg", "notes.txt"):
        (tmp_path / "kaggle" / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "kaggle" / stray).write_text("stray")
    write_picture(tmp_path / "kaggle" / "preview.png", blobs(99))
    return tmp_path / "kaggle"


def test_class_folders_keep_their_test_split_and_get_a_val_one(kaggle):
    counts = Counter((entry.split, entry.label) for entry in prepared(kaggle))
    assert counts == {
        (split, label): n for split, n in (("train", 6), ("val", 1), ("test", 2)) for label in FOLDERS.values()
    }


def test_a_folder_around_the_whole_set_is_no_patient(kaggle):
    shutil.move(kaggle, kaggle.with_name("archive"))
    write_picture(kaggle / "preview.png", blobs(98))
    (shutil.move(kaggle.with_name("archive"), kaggle / "archive") / "preview.png").unlink()
    assert len({entry.subject for entry in prepared(kaggle)}) == 27


def test_a_tumor_series_with_an_empty_mask_is_refused(tmp_path):
    write_volume(tmp_path / "site/glioma/a.nii", blobs(0, (12, 24, 24)))
    write_volume(tmp_path / "site/glioma/a_mask.nii", np.zeros((12, 24, 24), np.uint8))
    with pytest.raises(InputError, match=r"a_mask\.nii is empty, but"):
        prepared(tmp_path / "site")


def test_a_resized_copy_across_the_splits_is_reported_and_a_new_split_ends_that(kaggle, caplog):
    Image.open(kaggle / "Training/NOTUMOR/0.jpg").resize((96, 96)).save(kaggle / "Testing/NOTUMOR/copy.jpg", quality=95)
    prepared(kaggle)
    assert "Found 1 test images with a duplicate in" in caplog.text and "The splits leak" in caplog.text
    assert "copy.jpg" in (kaggle.parent / "listed1" / "leaks.csv").read_text()
    caplog.clear()
    prepared(kaggle, resplit=True)
    assert "The splits leak" not in caplog.text


def test_nickparvars_own_folders_leak(tmp_path, caplog):
    if not (script := studies.SHARED / "data" / "unpack.py").exists():
        pytest.skip("the public data is not beside this checkout")
    subprocess.run([sys.executable, script, tmp_path / "all"], check=True, capture_output=True)
    prepared(tmp_path / "all" / "nickparvar")
    (count,) = (r.args[0] for r in caplog.records if "test images with a duplicate in train" in r.getMessage())
    assert count > 400
    shutil.rmtree(tmp_path / "all")


def test_an_unknown_folder_is_named_until_it_is_explained(kaggle):
    write_picture(kaggle / "Training/unsure/0.png", blobs(100))
    with pytest.raises(InputError, match="the label 'unsure' is ambiguous"):
        prepared(kaggle)
    assert len(prepared(kaggle, labels={"unsure": "skip"})) == 27
    assert "pineal" in {entry.label for entry in prepared(kaggle, labels={"Unsure": "tumor:pineal"})}


def test_every_unreadable_file_is_named(kaggle):
    (kaggle / "Training/NOTUMOR/empty.jpg").touch()
    (kaggle / "Testing/NOTUMOR/cut.jpg").write_bytes((kaggle / "Training/glioma_tumor/0.jpg").read_bytes()[:400])
    with pytest.raises(InputError, match=r"(?s)2 file.*cut\.jpg cannot be used.*empty\.jpg cannot be used"):
        prepared(kaggle)


def test_an_existing_manifest_is_not_written_over(kaggle, tmp_path):
    prepare(kaggle, tmp_path / "data")
    with pytest.raises(InputError, match="may have been edited"):
        prepare(kaggle, tmp_path / "data")


def test_a_table_of_labels_is_read_as_a_spreadsheet_saves_it(tmp_path):
    for number in range(1, 9):
        write_picture(tmp_path / "site" / "Brain Tumor" / f"{number:03}.png", blobs(number))
    rows = ["File name;Patient ID;Class;Mean", *(f"{n};Bär {n // 2};{n % 2};0,5" for n in range(1, 9)), ";;;"]
    table = tmp_path / "site" / "labels.csv"
    table.write_bytes("\r\n".join(rows).encode("cp1252"))
    with pytest.raises(InputError, match="line 2: the label '1' is ambiguous"):
        prepared(tmp_path / "site", table=table)
    entries = prepared(tmp_path / "site", table=table, labels={0: "no_tumor", 1: "tumor"})
    assert [(e.image.name, e.label, e.subject) for e in entries[:2]] == [
        ("001.png", "tumor", "Bär 0"),
        ("002.png", "no_tumor", "Bär 1"),
    ]
    assert len({(entry.subject, entry.split) for entry in entries}) == 5


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0.jpg,glioma", "fits both"),
        ("9.jpg,glioma", "no usable image"),
        ("Testing\\NOTUMOR\\0.jpg,glioma\nTesting/NOTUMOR/0.jpg,no", "line 2 and .* line 3 disagree"),
    ],
)
def test_a_row_that_fits_no_one_image_is_named(kaggle, rows, message):
    (kaggle / "labels.csv").write_text(f"image,label\n{rows}")
    with pytest.raises(InputError, match=message):
        prepared(kaggle, table=kaggle / "labels.csv")


@pytest.mark.parametrize(
    ("images", "mask"),
    [
        (["{p}/{p}_t1ce.nii.gz", "{p}/{p}_flair.nii.gz"], "{p}/{p}_seg.nii.gz"),
        (["all/{p}/T1c.nii", "all/{p}/FLAIR.nii"], "all/{p}/mask.nrrd"),
        (["images/{p}_t1c.nii", "images/{p}_T2_FLAIR.nii"], "masks/{p}.nii"),
    ],
)
def test_volumes_find_their_masks_and_stay_with_their_patient(tmp_path, images, mask):
    for number in range(4):
        for seed, name in enumerate(images):
            write_volume(tmp_path / "site" / name.format(p=f"case_{number}"), blobs(2 * number + seed, (12, 24, 24)))
        write_volume(tmp_path / "site" / mask.format(p=f"case_{number}"), np.full((12, 24, 24), number, np.uint8))
    entries = prepared(tmp_path / "site")
    assert all(
        entry.subject.endswith(tuple(f"case_{n}" for n in range(4) if f"case_{n}" in str(entry.mask)))
        for entry in entries
    )
    assert Counter((e.label, e.sequence) for e in entries) == {
        ("tumor", "T1c"): 3,
        ("tumor", "FLAIR"): 3,
        ("no_tumor", "T1c"): 1,
        ("no_tumor", "FLAIR"): 1,
    }
    assert len({(entry.subject, entry.split) for entry in entries}) == 4


def test_a_mask_stored_in_another_order_lands_on_the_same_voxels(tmp_path):
    write_volume(tmp_path / "site/a.nii", studies.tumor_volume().pixels)
    path = write_volume(tmp_path / "site/a_mask.nii", lesion_mask())
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(path), "AIR"), path)
    (entry,) = prepared(tmp_path / "site")
    assert np.array_equal(entry.read()[1], lesion_mask())
    with pytest.raises(InputError, match="outlines a tumor, but"):
        replace(entry, label="no_tumor").read()
    far = sitk.ReadImage(path)
    far.SetOrigin((900, 900, 900))
    sitk.WriteImage(far, path)
    with pytest.raises(InputError, match=r"a_mask\.nii cannot be used: what it outlines lies outside"):
        entry.read()


def test_a_segmentation_goes_to_its_series_and_a_label_alone_to_val_or_test(tmp_path):
    images = studies.tumor("Drawn")
    studies.write(
        [*images[::-1], segmentation(images, lesion_mask()), *studies.localizer("Drawn")], tmp_path / "site/a"
    )
    turned = replace(studies.tumor_volume(), pixels=studies.tumor_volume().pixels[:, ::-1])
    studies.write(studies.series(turned, "Told"), tmp_path / "site/b")
    (tmp_path / "labels.csv").write_text("Patient ID,Diagnosis\nsample-drawn,Glioma\nSAMPLE-TOLD,Metastasis\n")
    drawn, told = prepared(tmp_path / "site", table=tmp_path / "labels.csv")
    assert (drawn.label, drawn.split, told.label, told.split, told.mask) == (
        "glioma",
        "train",
        "metastasis",
        "val",
        None,
    )
    assert np.array_equal(drawn.read()[1], lesion_mask())


def test_a_segment_is_tumor_only_if_it_says_so_or_is_named(tmp_path):
    images = studies.tumor()
    studies.write([*images, segmentation(images, lesion_mask(), "Segment_1")], tmp_path / "site")
    with pytest.raises(InputError, match=r"known to be tumor: \['Segment_1'\]"):
        prepared(tmp_path / "site")
    (entry,) = prepared(tmp_path / "site", segments=["segment 1"])
    assert entry.label == "tumor" and np.array_equal(entry.read()[1], lesion_mask())


def test_a_real_segmentation_on_a_grid_of_its_own_lands_on_the_lesion(scanner_files, tmp_path):
    (source,) = scanner_files.rglob("tumor-remind")
    (entry,) = read_manifests(prepare(source, tmp_path).parent)
    volume, mask = entry.read()
    assert mask.sum() == pytest.approx(799, rel=0.02)
    index, row, column = np.nonzero(mask)
    steps_mm = np.outer(row, volume.column_direction) + np.outer(column, volume.row_direction)
    drawn = hd.seg.segread(entry.mask).get_volume(combine_segments=True)
    expected_mm = drawn.map_indices_to_reference(np.argwhere(drawn.array)).mean(0)
    np.testing.assert_allclose(
        (volume.positions_mm[index] + steps_mm * volume.spacing_mm[0]).mean(0), expected_mm, atol=0.2
    )
