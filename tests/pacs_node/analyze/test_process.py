"""A series that crashes or hangs the analysis, a device that fails, and a bundle of an earlier release."""

import json
import multiprocessing

import pytest

from monai_bundle.interface import InputError, describe_bundle
from pacs_node.analyze.process import AnalysisProcess
from pacs_node.errors import DeviceError
from pacs_node.settings import Settings
from tests.bench import Bench
from tests.bundles import released_bundle
from tests.studies import healthy, report_text, tumor


def test_a_crash_or_a_hang_quarantines_the_study_with_a_traceback_and_the_others_go_on(
    tmp_path, fragile_bundle, pacs, capfd
):
    before = set(multiprocessing.active_children())
    with (
        AnalysisProcess(Settings(bundle=fragile_bundle, limits={"analysis_seconds": 2})) as analysis,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr("pacs_node.analyze.process.TRIES", 1)
        bench = Bench(tmp_path / "data", analysis, destinations=[pacs.destination])
        for patient, slices in (("Crash", 11), ("Hang", 12), ("Raise", 14), ("Fine", 13)):
            bench.receive(healthy(patient)[:slices]).wait()
    assert pacs.headlines == ["Not analyzed"] * 3 + ["Indeterminate"]
    assert "crashed" in report_text(pacs.reports[0]) and "took over 2 s" in report_text(pacs.reports[1])
    assert "Fragile 9" in report_text(pacs.reports[3])
    assert sorted(record.state for record in bench.records) == ["delivered"] + ["set_aside"] * 3
    assert set(multiprocessing.active_children()) == before
    log = capfd.readouterr().err
    assert log.count("in assess\n") >= 2 and "Aborted" in log and "ValueError" in log and "Plantedname" not in log


def test_a_device_that_runs_out_of_memory_makes_the_study_wait(tmp_path, fragile_bundle, pacs):
    fault = fragile_bundle / "scripts/fault"
    fault.write_text("CUDA out of memory")
    with AnalysisProcess(Settings(bundle=fragile_bundle)) as analysis:
        bench = Bench(tmp_path / "data", analysis, destinations=[pacs.destination]).receive(healthy())
        with pytest.raises(DeviceError, match="out of memory"):
            bench.wait()
        assert bench.records == []
        fault.unlink()
        bench.wait()
    assert pacs.headlines == ["No tumor detected"]


def test_a_bundle_of_release_0_2_0_runs_as_it_is(tmp_path, pacs):
    with AnalysisProcess(Settings(bundle=released_bundle(tmp_path))) as analysis:
        destination = pacs.destination | {"outputs": ["sr", "key_image", "segmentation"]}
        bench = Bench(tmp_path / "data", analysis, destinations=[destination]).receive(tumor()).wait()
        finding, _ = bench.result.findings  # those weights also take the pituitary gland for a tumor
        bench.receive(healthy("Well")).wait()
    assert (finding.side, finding.size_mm) == ("left", pytest.approx(90.6, abs=2))
    assert [dataset.Modality for dataset in pacs.received] == ["SR", "OT", "OT", "SEG", "SEG", "SR"]
    assert pacs.headlines == ["Tumor suspected", "No tumor detected"] and "MPFAN 0.2.0" in report_text(pacs.reports[0])


def test_a_bundle_of_a_later_interface_version_is_refused(fragile_bundle):
    (fragile_bundle / "configs/metadata.json").write_text(
        json.dumps({"name": "Later", "version": "9", "analyzer_api": 3})
    )
    with pytest.raises(InputError, match="analyzer_api 3"):
        describe_bundle(fragile_bundle)
