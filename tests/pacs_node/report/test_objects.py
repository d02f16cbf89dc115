"""What the objects hold."""

import io
import os
import subprocess
from datetime import datetime

import highdicom as hd
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom.valuerep import PersonName

from monai_bundle.interface import parse_header
from monai_bundle.scripts.pipeline.picture import draw_slice
from monai_bundle.scripts.volumes.volume import regular_volume
from pacs_node.report import concepts, wording
from pacs_node.report.header import Header
from pacs_node.report.objects import build_objects, encode
from pacs_node.report.simpler import SR_CLASSES, convert
from tests.bench import Bench
from tests.peers import program, required
from tests.studies import LESION_CENTER_MM, encoded, enhanced, healthy, localizer, report_text, tumor

WITH_SEGMENTATION = [
    {"name": "off", "aet": "OFF", "host": "127.0.0.1", "port": 1, "outputs": ["segmentation"], "verdicts": []}
]
PIXELMED = "/usr/share/java/pixelmed.jar"


def objects(bench):
    return {
        path.name: path for path in bench.spool.report_folder(bench.record.key, len(bench.record.reports)).iterdir()
    }


def dciodvfy_errors(path):
    output = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace").stderr
    return [line for line in output.splitlines() if "Error" in line]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory, analysis):
    """Every kind of object that the node writes, by name."""
    folder, found = tmp_path_factory.mktemp("kinds"), {}
    frames = tumor()
    for name, arrivals in {
        "tumor": [tumor()],
        "enhanced": [[enhanced(frames[::2] + frames[1::2])]],
        "indeterminate": [healthy()[:20]],
        "negative": [localizer(), healthy()],
        "not_analyzed": [localizer()],
        "withdrawn": [tumor(), healthy(PatientAge="010Y")],
    }.items():
        bench = Bench(folder / name, analysis, destinations=WITH_SEGMENTATION)
        for images in arrivals:
            bench.receive(images).wait()
        found |= {f"{name}/{path.stem}": path for path in objects(bench).values()}
        for output in SR_CLASSES:
            found[f"{name}/{output}"] = folder / name / f"{output}.dcm"
            convert(bench.report, output).save_as(found[f"{name}/{output}"], enforce_file_format=True)
    assert len(found) == 23
    return found


def test_dciodvfy_finds_no_error_in_any_kind(kinds):
    assert {name: errors for name, path in kinds.items() if (errors := dciodvfy_errors(path))} == {}


@pytest.mark.parametrize(
    "name",
    [
        "tumor/sr",
        "enhanced/sr",
        "negative/sr",
        "indeterminate/sr",
        "not_analyzed/sr",
        "tumor/enhanced_sr",
        "negative/basic_text_sr",
    ],
)
def test_pixelmed_finds_no_error(kinds, name):
    required(os.path.exists(PIXELMED), "PixelMed is not installed")
    limits = [f"-Djdk.xml.xpath{limit}Limit=0" for limit in ("TotalOp", "ExprOp", "ExprGrp")]
    command = [
        program("java"),
        "-XX:TieredStopAtLevel=1",
        *limits,
        "-cp",
        PIXELMED,
        "com.pixelmed.validate.DicomSRValidator",
        kinds[name],
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "IOD validation complete" in result.stdout
    assert [line for line in (result.stdout + result.stderr).splitlines() if "Error" in line or "Illegal" in line] == []


def test_dsr2html_renders_each_report_with_its_verdict(kinds):
    for name, path in kinds.items():
        if name.endswith("sr"):
            page = subprocess.run([program("dsr2html"), path], capture_output=True, text=True, check=True).stdout
            assert f"{pydicom.dcmread(path).SeriesDescription.removeprefix('AI research: ')}." in page, name
            assert "Research use only, not a diagnosis." in page


def test_a_report_says_no_more_than_is_known(kinds):
    found, negative = (report_text(pydicom.dcmread(kinds[name])) for name in ("tumor/sr", "negative/sr"))
    for phrase in (
        "Most like glioma, of the three types known",
        "edema included",
        "not the patient's risk",
        "No prior study",
    ):
        assert phrase in found
    for phrase in (
        "Small lesions, strokes and bleeds are not ruled out",
        "Only series without contrast",
        "skipped, localizer",
    ):
        assert phrase in negative
    assert "normal" not in negative.lower()
    assert all("PCNN and MPFAN" in text and "used, as" in text for text in (found, negative))


def test_box_and_segmentation_point_at_the_right_frame(kinds):
    def region(name):
        (group,) = hd.sr.srread(kinds[f"{name}/sr"]).content.get_planar_roi_measurement_groups()
        return group.roi.value, group.roi.ContentSequence[0].ReferencedSOPSequence[0]

    (box, image), (frame_box, frame) = region("tumor"), region("enhanced")
    uids = [dataset.SOPInstanceUID for dataset in tumor()]
    order = uids[::2] + uids[1::2]
    np.testing.assert_array_equal(box, frame_box)
    assert order[frame.ReferencedFrameNumber - 1] == image.ReferencedSOPInstanceUID

    classic, framed = (pydicom.dcmread(kinds[f"{name}/segmentation-1"]) for name in ("tumor", "enhanced"))
    sources = [
        [group.DerivationImageSequence[0].SourceImageSequence[0] for group in seg.PerFrameFunctionalGroupsSequence]
        for seg in (classic, framed)
    ]
    assert [source.ReferencedSOPInstanceUID for source in sources[0]] == [
        order[s.ReferencedFrameNumber - 1] for s in sources[1]
    ]
    volume = hd.seg.segread(kinds["tumor/segmentation-1"]).get_volume(combine_segments=True)
    (index,) = volume.map_reference_to_indices(np.array([LESION_CENTER_MM]), round_output=True)
    assert volume.array[tuple(index)] == 1


def test_key_image_and_report_are_in_series_of_their_own(kinds):
    report, image = (pydicom.dcmread(kinds[f"tumor/{name}"]) for name in ("sr", "key_image-1"))
    assert report.StudyInstanceUID == image.StudyInstanceUID == tumor()[0].StudyInstanceUID
    assert len({report.SeriesInstanceUID, image.SeriesInstanceUID, tumor()[0].SeriesInstanceUID}) == 3
    assert report.ContributingEquipmentSequence[0].DeviceUID.is_valid


@given(order=st.permutations([0, 1, 2]), signs=st.tuples(*[st.sampled_from([1, -1])] * 3))
def test_a_slice_is_hung_the_same_way_however_it_is_stored(order, signs):
    """The bright corner is the patient's left, back and top."""
    directions = np.eye(3)[list(order)] * np.array(signs)[:, None]
    pixels = np.zeros((1, 40, 40))
    pixels[0, slice(20, None) if signs[1] > 0 else slice(20), slice(20, None) if signs[2] > 0 else slice(20)] = 1
    picture = Image.open(io.BytesIO(draw_slice(regular_volume(pixels, (1, 1, 1), directions), 0, pixels[0] < 0)))
    assert picture.convert("RGB").getpixel((480, 480 if order[0] == 2 else 160)) == (254, 254, 254)


TYPE_2 = "PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID AccessionNumber"
TYPE_2 += " ReferringPhysicianName"


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        (dict.fromkeys(TYPE_2.split(), ...), ("", "", "")),
        ({"PatientSex": "U", "PatientBirthDate": "***", "StudyTime": "12:30:00"}, ("", "", "123000")),
        ({"PatientSex": "0000", "PatientBirthDate": "00000000", "StudyTime": "noon"}, ("", "", "")),
        ({"PatientSex": "f", "PatientBirthDate": "1970.01.31", "StudyID": "x" * 30}, ("F", "19700131", "120000")),
    ],
)
def test_absent_or_malformed_attributes_give_valid_objects(make_bench, elements, expected):
    bench = make_bench(destinations=WITH_SEGMENTATION).receive(tumor(**elements)).wait()
    assert (bench.report.PatientSex, bench.report.PatientBirthDate, bench.report.StudyTime) == expected
    assert [dciodvfy_errors(path) for path in objects(bench).values()] == [[]] * 3


@pytest.mark.parametrize(
    ("charset", "name"),
    [
        ("ISO_IR 100", "Prüfung^Zoë"),
        ("GB18030", "Test^Name=测试^姓名"),
        (["", "ISO 2022 IR 87"], "Test^Name=試験^名前=しけん^なまえ"),
        (["", "ISO 2022 IR 149"], "Test^Name=시험^이름"),
        ("ISO_IR 192", "Δοκιμή^Όνομα"),
    ],
)
def test_a_name_keeps_its_bytes_and_its_character_set(make_bench, charset, name):
    bench = make_bench().receive(tumor(SpecificCharacterSet=charset, PatientName=name)).wait()
    raw = PersonName(name).encode(pydicom.charset.convert_encodings(charset))
    for path in objects(bench).values():
        written = pydicom.dcmread(path)
        assert (written.get_item("PatientName").value.rstrip(), written.SpecificCharacterSet) == (raw, charset)
        assert written.PatientName == name


def test_the_issuer_of_the_patient_id_is_kept(make_bench):
    qualifier = pydicom.Dataset()
    qualifier.UniversalEntityID, qualifier.UniversalEntityIDType = "1.2.3", "ISO"
    bench = (
        make_bench().receive(tumor(IssuerOfPatientID="SITE", IssuerOfPatientIDQualifiersSequence=[qualifier])).wait()
    )
    for written in map(pydicom.dcmread, objects(bench).values()):
        assert (written.IssuerOfPatientID, written.IssuerOfPatientIDQualifiersSequence) == ("SITE", [qualifier])


@pytest.mark.parametrize(("score", "text"), [(1 / 3, "0.33"), (1e-30, "0.01"), (1.0, "0.99")])
def test_any_score_is_a_short_decimal_string(make_bench, monkeypatch, score, text):
    bench = make_bench()
    conclude = bench.analysis.conclude
    monkeypatch.setattr(bench.analysis, "conclude", lambda *given: conclude(*given).model_copy(update={"score": score}))
    numbers = [
        str(element.value)
        for element in bench.receive(healthy()).wait().report.iterall()
        if element.keyword == "NumericValue"
    ]
    assert numbers == [text] == [wording.score_text(score)]


def test_a_segmentation_shares_its_images_frame_of_reference(make_bench):
    bench = make_bench(destinations=WITH_SEGMENTATION).receive(tumor()).wait()
    assert pydicom.dcmread(objects(bench)["segmentation-1.dcm"]).FrameOfReferenceUID == tumor()[0].FrameOfReferenceUID


def test_a_type_of_a_sites_own_is_worded_and_coded(bench):
    result = bench.receive(tumor()).wait().result.model_copy(update={"tumor_type": "pineal_cyst", "known_types": 4})
    assert wording.type_text(result) == "Most like pineal cyst, of the four types known."
    code = concepts.tumor_type(result.tumor_type)
    assert (code.scheme_designator, code.meaning) == ("99BRAINAI", "Pineal cyst") and len(code.value) <= 16


def test_loss_time_zone_and_deidentification_carry_over(make_bench):
    marks = {"TimezoneOffsetFromUTC": "+1300", "PatientIdentityRemoved": "YES", "DeidentificationMethod": "Profile"}
    loss = {
        "LossyImageCompression": "01",
        "LossyImageCompressionRatio": 8,
        "LossyImageCompressionMethod": "ISO_10918_1",
    }
    for path in objects(make_bench(destinations=WITH_SEGMENTATION).receive(tumor(**marks, **loss)).wait()).values():
        written = pydicom.dcmread(path)
        expected = marks if written.Modality == "SR" else marks | loss
        assert ({keyword: written.get(keyword) for keyword in expected}, dciodvfy_errors(path)) == (expected, [])
        if "ContentDate" in written:
            made = datetime.strptime(f"{written.ContentDate}{written.ContentTime[:6]}+1300", "%Y%m%d%H%M%S%z")
            assert abs(made.timestamp() - path.stat().st_mtime) < 600


@pytest.mark.parametrize(
    ("charset", "name", "model", "declared"),
    [
        (..., "Plain^Name", "Plain", None),
        (..., "Prüfung^Zoë", "Plain", "ISO_IR 100"),
        (..., "Plain^Name", "Модель", "ISO_IR 192"),
        ("ISO_IR 100", "Prüfung^Zoë", "Модель", "ISO_IR 192"),
        (["", "ISO 2022 IR 87"], "Test^Name=試験^名前", "Modèle", "ISO_IR 192"),
    ],
)
def test_an_object_declares_the_characters_that_it_uses(make_bench, charset, name, model, declared):
    images = tumor(SpecificCharacterSet=charset, PatientName=name)
    result = make_bench().receive(images).wait().result
    result = result.model_copy(update={"bundle": result.bundle.model_copy(update={"name": model})})
    for dataset in build_objects(Header(result, parse_header(encoded(images[0]))), segmentation=True).values():
        written = pydicom.dcmread(io.BytesIO(encode(dataset)))
        assert (written.get("SpecificCharacterSet"), written.PatientName) == (declared, name)
        assert written.ContributingEquipmentSequence[0].ManufacturerModelName == model
