"""The fast paths against plain fp32 PyTorch. With a GPU, `make gpu` runs its part."""

import subprocess
import sys

import pytest
import torch

from benchmarks import gpu
from monai_bundle.scripts.analysis.runtime import GraphRunner, TorchRunner, make_runner
from monai_bundle.scripts.errors import DeviceError
from monai_bundle.scripts.evaluation.perturbations import add_noise, mirror
from monai_bundle.scripts.pipeline.verdict import conclude
from tests.datasets import bundle_cli, configs, write_dataset
from tests.studies import healthy_volume, sample_volume, tumor_volume

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def references(make_analyzer):
    plain = make_analyzer("plain")
    volumes = (tumor_volume(), mirror(tumor_volume()), sample_volume("healthy"), add_noise(healthy_volume()))
    return [(volume, plain(volume)) for volume in volumes]


@pytest.mark.parametrize(
    ("runtime", "device"),
    [
        ("openvino", "cpu"),
        ("torch", "cpu"),
        *(pytest.param(name, "cuda", marks=needs_gpu) for name in ("graphs", "torch")),
    ],
)
def test_fast_paths_agree_with_plain_fp32(make_analyzer, references, runtime, device):
    fast = make_analyzer(runtime, device)
    for volume, reference in references:
        ours = fast(volume)
        assert ours.score == pytest.approx(reference.score, abs=0.02)
        assert [(c.kind, c.side, c.tumor_type) for c in ours.findings] == [
            (c.kind, c.side, c.tumor_type) for c in reference.findings
        ]
        assert conclude([ours]).verdict == conclude([reference]).verdict


@needs_gpu
@pytest.mark.parametrize(
    "overlays",
    [(), ("train_classifier",), ("train_small_lesions",), ("papers/pictures", "papers/mpfan", "papers/tuned_mpfan")],
)
def test_training_runs_on_cuda(tmp_path, overlays):
    data = write_dataset(tmp_path / "data", splits=["train", "val", "test"])
    start = () if len(overlays) > 1 else ("--initial_weights", gpu.SHIPPED / "models/model.pt", "--learning_rate", 1e-5)
    options = ("--device_name", "cuda", "--epochs", 1, "--batches_per_epoch", 3, "--output_dir", "out", *start)
    bundle_cli("run", *configs("train", *overlays), *data, *options)
    assert (tmp_path / "out/models/model.pt").exists()


def test_openvino_cannot_report_usage(analyzer):
    assert "openvino" in sys.modules
    assert not any(module for name, module in sys.modules.items() if name.startswith("openvino_telemetry"))


class Cramped(torch.nn.Module):
    def __init__(self, room):
        super().__init__()
        self.room = room

    def forward(self, images):
        if len(images) > self.room:
            raise torch.OutOfMemoryError
        return images + 1


class Replaying(GraphRunner):
    """Stands in for CUDA's recording, with the same reuse of one input and one output."""

    def _record(self, images):
        (output,) = self._forward(images)
        return lambda: output.copy_(self._forward(images)[0]), [output]


def test_a_smaller_batch_is_tried_when_memory_runs_out():
    images = torch.rand(9, 1, 2, 2)
    assert torch.equal(TorchRunner(Cramped(3), CPU, tuned=False)(images)[0], images + 1)


@pytest.mark.parametrize("room", [8, 64])
def test_batches_of_any_size_go_through_graphs_of_few_sizes(room):
    runner = Replaying(Cramped(room), CPU)
    batches = [torch.rand(count, 1, 2, 2) for count in (150, 3, 33, 8, 1)]
    outputs = [runner(images)[0] for images in batches]
    assert all(torch.equal(output, images + 1) for output, images in zip(outputs, batches, strict=True))


def test_the_gpu_benchmark_is_ready_to_run(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "fine_volume", healthy_volume)
    gpu.measure("cpu", rounds=1, compiled=False)
    assert capsys.readouterr().out.count("x)") == 4


def test_memory_that_runs_out_for_good_is_the_devices_fault():
    with pytest.raises(DeviceError, match="cannot run on cpu"):
        make_runner(Cramped(0), (1, 2, 2), CPU, "plain")(torch.rand(3, 1, 2, 2))


def test_a_damaged_cache_of_a_converted_network_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    network, images = torch.nn.Conv2d(1, 4, 3), torch.rand(2, 1, 8, 8)
    expected = make_runner(network, (1, 8, 8), CPU)(images)[0]
    (weights,) = tmp_path.rglob("model.bin")
    sound = weights.read_bytes()
    weights.unlink()
    weights.write_bytes(bytes(len(sound)))
    assert torch.equal(make_runner(network, (1, 8, 8), CPU)(images)[0], expected)
    assert weights.read_bytes() == sound


def test_a_process_survives_a_signal_after_its_networks_are_freed():
    script = """
import gc, signal, torch
from monai_bundle.scripts.analysis.runtime import make_runner
first, second = (make_runner(torch.nn.Conv2d(1, 4, 3), (1, 8, 8), torch.device("cpu")) for _ in range(2))
del first
del second
gc.collect()
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
signal.raise_signal(signal.SIGUSR1)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "handled\n")
