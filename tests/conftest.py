import os
import tarfile
from itertools import count

import pytest
import torch
import trustme
from hypothesis import HealthCheck, settings

from monai_bundle.interface import SHIPPED
from monai_bundle.scripts.analysis.analyzer import Analyzer
from monai_bundle.scripts.analysis.calibration import read_calibration
from monai_bundle.scripts.analysis.networks import Networks
from monai_bundle.scripts.networks.deployed import BrainTumorNet
from pacs_node.analyze.process import AnalysisProcess
from pacs_node.settings import Settings
from tests.bench import Bench
from tests.bundles import write_fragile_bundle
from tests.peers import Pacs
from tests.studies import SHARED

settings.register_profile(
    "seeded", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
for name in [name for name in os.environ if name.startswith("PACS_NODE_")]:
    del os.environ[name]


@pytest.fixture(autouse=True)
def away_from_any_settings_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def make_analyzer():
    def make(runtime="auto", device="cpu"):
        networks = Networks(BrainTumorNet(), SHIPPED / "models/model.pt", torch.device(device), runtime)
        return Analyzer(networks, read_calibration(SHIPPED / "models/calibration.json"))

    return make


@pytest.fixture(scope="session")
def analyzer(make_analyzer):
    return make_analyzer()


@pytest.fixture(scope="session")
def analysis():
    with AnalysisProcess(Settings()) as process:
        yield process


@pytest.fixture
def fragile_bundle(tmp_path):
    return write_fragile_bundle(tmp_path / "bundle")


@pytest.fixture
def pacs():
    server = Pacs().start()
    yield server
    server.stop()


@pytest.fixture
def make_bench(tmp_path, analysis):
    numbers = count()
    return lambda **settings: Bench(tmp_path / f"data{next(numbers)}", analysis, **settings)


@pytest.fixture
def bench(make_bench, pacs):
    return make_bench(destinations=[pacs.destination])


@pytest.fixture(scope="session")
def scanner_files(tmp_path_factory):
    archive = SHARED / "dicom" / "series.tar.xz"
    if not archive.exists():
        pytest.skip("the real scanner files are not beside this checkout")
    folder = tmp_path_factory.mktemp("scanner")
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """PEM files: an authority, the node and a peer that it signed, and a stranger that it did not."""
    folder = tmp_path_factory.mktemp("tls")
    authority, other = trustme.CA(key_type=trustme.KeyType.RSA), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name, issuer in (("node", authority), ("peer", authority), ("stranger", other)):
        leaf = issuer.issue_cert("127.0.0.1", "localhost", common_name=name, key_type=trustme.KeyType.RSA)
        leaf.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        leaf.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder
