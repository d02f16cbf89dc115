"""Bundles for tests: one whose analyzer misbehaves on demand, and one as an earlier release made it."""

import io
import json
import subprocess
import tarfile

import pytest

from monai_bundle.scripts.pipeline.provenance import REQUIRED_FILES
from tests.peers import program
from tests.studies import ROOT

RELEASE_0_2_0 = "158c879"
FRAGILE = """
import os, pathlib, threading

class Analyzer:
    def assess(self, volume):
        slices = len(volume["pixels"])
        fault = pathlib.Path(__file__).with_name("fault")
        if fault.exists() and (slices > 2 or "kernel" in fault.read_text()):
            raise RuntimeError(fault.read_text())
        if slices == 11:
            os.abort()
        if slices == 12:
            threading.Event().wait()
        if slices == 14:
            raise ValueError("Planted" + "name")
        return {"used": True, "sequence": "T1", "covers_brain": slices > 30}
"""


def write_fragile_bundle(folder):
    """It crashes on 11 slices, hangs on 12 and raises on 14. The file scripts/fault holds an error of its device."""
    contents = (
        json.dumps({"name": "Fragile", "version": "9", "analyzer_api": 1}),
        "plain_analyzer: {_target_: scripts.Analyzer}",
        "",
        "",
    )
    for name, content in (*zip(REQUIRED_FILES, contents, strict=True), ("scripts/__init__.py", FRAGILE)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def released_bundle(folder):
    """The bundle of release 0.2.0, from the repository's history."""
    archive = subprocess.run([program("git"), "archive", RELEASE_0_2_0, "monai_bundle"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout has no history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    return folder / "monai_bundle"
