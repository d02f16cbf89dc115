import pytest

from monai_bundle.scripts.manifest import ManifestError, read_manifests

TABLE = "image,label,split,sequence,subject\na.png,no_tumor,train,T1c,Müller\n"


def read(folder, content):
    (folder / "a.png").touch()
    (folder / "list.csv").write_bytes(content)
    return read_manifests(str(folder), ["list.csv"], "train")


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode("utf-8-sig"),
        TABLE.replace("\n", "\r\n").replace(",", ";").encode("cp1252"),
        TABLE.replace(",", "\t").encode("utf-16"),
        (TABLE.replace(",", ", ").replace("no_tumor", "No Tumor").replace("image", "Image") + ",,,,\n\n").encode(),
    ],
)
def test_a_manifest_is_read_as_spreadsheets_save_it(tmp_path, content):
    (entry,) = read(tmp_path, content)
    assert (entry.image.name, entry.label, entry.sequence, entry.subject) == ("a.png", "no_tumor", "T1c", "Müller")


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        ("maybe", "no_tumor", "line 2: label is 'maybe'"),
        ("b.png", "a.png", "'b.png' does not exist"),
        ("x", "split", "lacks: split"),
    ],
)
def test_a_mistake_is_named(tmp_path, wrong, right, message):
    with pytest.raises(ManifestError, match=message):
        read(tmp_path, TABLE.replace(right, wrong).encode())
