from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_bundle.scripts.datasets.entry import Entry
from monai_bundle.scripts.datasets.manifest import read_manifests, write_manifest
from monai_bundle.scripts.datasets.splitting import assign_splits
from monai_bundle.scripts.datasets.vocabulary import read_label
from monai_bundle.scripts.errors import InputError
from tests import studies

TABLE = "image,label,split,sequence,subject\na.png,no_tumor,train,T1c,Müller\n"


def read(folder, content):
    (folder / "a.png").touch()
    (folder / "list.csv").write_bytes(content)
    return read_manifests(str(folder), ["list.csv"])


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode("utf-8-sig"),
        TABLE.replace("\n", "\r\n").replace(",", ";").encode("cp1252"),
        TABLE.replace(",", "\t").encode("utf-16"),
        ("sep=;\n" + TABLE.replace(",", ";")).encode(),
        ("Our cases, 2026\n\n" + TABLE.replace(",", ";")).encode(),
        ("\n" + TABLE.replace("\n", "\r")).encode(),
        (TABLE.replace(",", ", ").replace("no_tumor", "No Tumor").replace("image", "Image") + ",,,,\n\n").encode(),
    ],
)
def test_a_manifest_is_read_as_spreadsheets_save_it(tmp_path, content):
    (entry,) = read(tmp_path, content)
    assert (entry.image.name, entry.label, entry.sequence, entry.subject) == ("a.png", "no_tumor", "T1c", "Müller")


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        ("maybe", "no_tumor", "line 2: the label 'maybe'"),
        ("b.png", "a.png", "'b.png' does not exist"),
        ("x", "split", "lacks: split"),
        ("label", "sequence", "two columns named 'label'"),
        ("Müller, A", "Müller", "line 2 has more cells"),
        ("PK\3\4", "image", "Save it as CSV"),
    ],
)
def test_a_mistake_is_named(tmp_path, wrong, right, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, TABLE.replace(right, wrong).encode())


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("no_tumor", ["notumor", "no_tumor", "No Tumour", "NON-TUMOR", "Healthy"]),
        ("glioma", ["glioma_tumor", "Glioma", "gliomas", "tumor:glioma"]),
        ("pineal_cyst", ["Tumor: Pineal cyst"]),
        (None, ["", "0", "1", "glioma?", "gliomma", "glioma/meningioma", "possible_tumor", "stroke", "tumor:healthy"]),
    ],
)
def test_a_label_is_understood_or_not_guessed(label, words):
    assert [read_label(word) for word in words] == [label] * len(words)


@given(subject=st.text('=+-@|%a;,"1', min_size=1, max_size=8), label=st.sampled_from(["glioma", "pineal", "tumor"]))
def test_a_written_manifest_reads_back_and_holds_no_formula(tmp_path, subject, label):
    (tmp_path / "=a.png").touch()
    entry = Entry(tmp_path / "=a.png", label, "val", subject, "study", sequence="T2", listed_as="=a.png")
    write_manifest(tmp_path / "manifest.csv", [entry])
    assert read_manifests(str(tmp_path)) == [entry]
    assert (tmp_path / "manifest.csv").read_text().splitlines()[1].startswith("'=")


def test_a_dicom_folder_stands_for_its_structural_series(tmp_path):
    studies.write(studies.tumor() + studies.healthy() + studies.localizer(), tmp_path / "study")
    entries = read(tmp_path, b"image,label,split\nstudy,tumor,test\n")
    assert [(entry.subject, len(entry.read()[0].pixels)) for entry in entries] == [
        ("SAMPLE-ONE", 25),
        ("SAMPLE-ONE", 36),
    ]
    with pytest.raises(InputError, match="several series"):
        read(tmp_path, b"image,label,split,sequence\nstudy,tumor,test,T1\n")


@given(
    rows=st.lists(st.tuples(st.integers(0, 25), st.sampled_from(["glioma", "no_tumor"])), min_size=2, max_size=60),
    copies=st.lists(st.tuples(st.integers(0, 59), st.integers(0, 59)), max_size=5),
)
def test_a_split_parts_neither_a_patient_nor_two_copies(rows, copies):
    entries = [Entry(Path("a.png"), label, "", f"P{patient}", "") for patient, label in rows]
    copies = [(a % len(rows), b % len(rows)) for a, b in copies]
    split = assign_splits(entries, copies, 0.15, seed=0)
    assert len({(entry.subject, entry.split) for entry in split}) == len({entry.subject for entry in split})
    assert all(split[a].split == split[b].split for a, b in copies)
    assert "train" in {entry.split for entry in split} <= {"train", "val", "test"}
