"""A series that crashes or hangs the analysis."""

import json
import multiprocessing

import pytest

from pacs_node.analyze.bundle import REQUIRED_FILES, describe_bundle
from pacs_node.analyze.process import AnalysisProcess
from pacs_node.errors import UserError
from pacs_node.settings import Settings
from tests.bench import Bench
from tests.studies import healthy, report_text

FRAGILE = """
import os, threading

class Analyzer:
    def assess(self, volume):
        slices = len(volume["pixels"])
        if slices == 11:
            os.abort()
        if slices == 12:
            threading.Event().wait()
        return {"used": True, "reason": None, "sequence": "T1", "candidates": []}

    def conclude(self, assessments):
        reason = assessments[0]["reason"]
        verdict = "not_analyzed" if reason else "indeterminate"
        return {"verdict": verdict, "reason": reason, "findings": [], "out_of_scope": False}
"""


@pytest.fixture
def fragile_bundle(tmp_path):
    contents = (
        json.dumps({"name": "Fragile", "version": "9", "analyzer_api": 1}),
        "plain_analyzer: {_target_: scripts.Analyzer}",
        "",
        "",
    )
    for name, content in (*zip(REQUIRED_FILES, contents, strict=True), ("scripts/__init__.py", FRAGILE)):
        (tmp_path / "bundle" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "bundle" / name).write_text(content)
    return tmp_path / "bundle"


def test_a_crash_or_a_hang_sets_the_study_aside_and_the_others_go_on(tmp_path, fragile_bundle, pacs):
    before = set(multiprocessing.active_children())
    with AnalysisProcess(Settings(bundle=fragile_bundle, limits={"analysis_seconds": 2})) as analysis:
        bench = Bench(tmp_path / "data", analysis, destinations=[pacs.destination])
        for patient, slices in (("Crash", 11), ("Hang", 12), ("Fine", 13)):
            bench.receive(healthy(patient)[:slices]).wait()
    assert pacs.headlines == ["Not analyzed", "Not analyzed", "Indeterminate"]
    assert "crashed" in report_text(pacs.reports[0]) and "took over 2 s" in report_text(pacs.reports[1])
    assert "Fragile 9" in report_text(pacs.reports[2])
    assert sorted(record.state for record in bench.records) == ["delivered", "set_aside", "set_aside"]
    assert set(multiprocessing.active_children()) == before


def test_a_bundle_of_another_interface_version_is_refused(fragile_bundle):
    (fragile_bundle / REQUIRED_FILES[0]).write_text(json.dumps({"name": "Later", "version": "9", "analyzer_api": 2}))
    with pytest.raises(UserError, match="analyzer_api 2"):
        describe_bundle(fragile_bundle)
