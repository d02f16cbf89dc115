"""The package, installed away from the checkout. Its dependencies are borrowed from the tests' own environment."""

import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from tests.peers import program
from tests.studies import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet"]


def build_wheel(source, folder):
    options = ("--no-deps", "--no-build-isolation", "--no-index", "--wheel-dir", folder)
    subprocess.run([*PIP, "wheel", *options, source], check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.mark.parametrize("origin", ["checkout", "git"])
def test_the_installed_package_runs_the_demo(tmp_path, origin):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    if origin == "git":
        program("git")
    wheel = build_wheel(f"git+{ROOT.as_uri()}" if origin == "git" else ROOT, tmp_path / "wheel")
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    assert tops == {"pacs_node", "monai_bundle"}
    venv.create(tmp_path / "env")
    subprocess.run(
        [*PIP, "--python", tmp_path / "env/bin/python", "install", "--no-deps", "--no-index", wheel], check=True
    )
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = subprocess.check_output([tmp_path / "env/bin/python", "-c", "import monai_bundle; print(monai_bundle)"])
    assert str(packages) in where.decode()
    shown = subprocess.check_output([tmp_path / "env/bin/pacs-node", "demo"], text=True)
    assert "AI research: Tumor suspected" in shown and "AI research: No tumor detected" in shown
