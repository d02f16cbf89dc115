"""Running a network as fast as the machine allows."""

import hashlib
import io
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import torch
from platformdirs import user_cache_path
from torch import Tensor, nn

from ..errors import DeviceError, InputError
from ..hardware import has_fast_bf16

RUNTIMES = ("auto", "openvino", "graphs", "torch", "plain")
REQUEST_SLICES = 2
GRAPH_BATCH_SIZES = (8, 32, 64)


class Runner(Protocol):
    def __call__(self, images: Tensor) -> list[Tensor]:
        """The network's outputs for a batch of any size, in fp32 on the CPU."""


def make_runner(network: nn.Module, shape: tuple[int, ...], device: torch.device, runtime: str = "auto") -> Runner:
    """``auto`` is ``openvino`` on a CPU and ``graphs`` on a GPU. ``plain`` is untuned fp32, the reference."""
    if runtime not in RUNTIMES:
        raise InputError(f"The runtime '{runtime}' is unknown. Use one of {', '.join(RUNTIMES)}.")
    runner = _choose_runner(network, shape, device, runtime)

    def run(images: Tensor) -> list[Tensor]:
        try:
            return runner(images)
        except RuntimeError as error:
            raise DeviceError(f"A network cannot run on {device}: {str(error).partition(chr(10))[0]}") from error

    return run


def _choose_runner(network: nn.Module, shape: tuple[int, ...], device: torch.device, runtime: str) -> Runner:
    if runtime == "openvino" or (runtime == "auto" and device.type == "cpu"):
        return OpenVinoRunner(network, shape)
    if runtime in ("torch", "plain"):
        return TorchRunner(network, device, tuned=runtime == "torch")
    if device.type != "cuda":
        raise InputError("The runtime 'graphs' needs a GPU. Use auto.")
    return GraphRunner(network, device)


class TorchRunner:
    """Tuned, it runs channels-last in 16 bits. It halves its batch when the GPU's memory runs out."""

    def __init__(self, network: nn.Module, device: torch.device, tuned: bool) -> None:
        self.layout = torch.channels_last if tuned else torch.contiguous_format
        self.network = network.eval().to(device, memory_format=self.layout)  # type: ignore[call-overload]
        self.device = device
        self.dtype = torch.float16 if device.type == "cuda" else torch.bfloat16
        self.halved = tuned and (device.type == "cuda" or has_fast_bf16(device))
        self.batch_size = 256 if device.type == "cuda" else 16

    def __call__(self, images: Tensor) -> list[Tensor]:
        batch_size = self.batch_size
        while True:
            try:
                outputs = [self._run(batch) for batch in images.split(batch_size)]
                return [torch.cat(parts) for parts in zip(*outputs, strict=True)]
            except torch.OutOfMemoryError:
                if batch_size == 1:
                    raise
                batch_size //= 2

    def _run(self, batch: Tensor) -> list[Tensor]:
        return [part.cpu() for part in self._forward(batch.to(self.device).contiguous(memory_format=self.layout))]

    def _forward(self, batch: Tensor) -> list[Tensor]:
        with torch.no_grad(), torch.autocast(self.device.type, self.dtype, enabled=self.halved, cache_enabled=False):
            output = self.network(batch)
        return [part.float() for part in (output if isinstance(output, tuple) else (output,))]


class GraphRunner(TorchRunner):
    """Replays a recorded CUDA graph, as launching a few hundred small kernels takes longer than running them.

    A graph has one batch size, so a batch fills part of the smallest that holds it.
    """

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        super().__init__(network, device, tuned=True)
        self.batch_size = GRAPH_BATCH_SIZES[-1]
        self._graphs: dict[int, tuple[Tensor, Callable[[], None], list[Tensor]]] = {}

    def _run(self, batch: Tensor) -> list[Tensor]:
        count = len(batch)
        size = min(size for size in GRAPH_BATCH_SIZES if size >= count)
        if size not in self._graphs:
            empty = torch.empty((size, *batch.shape[1:]), device=self.device, memory_format=self.layout).zero_()
            self._graphs[size] = (empty, *self._record(empty))
        images, replay, outputs = self._graphs[size]
        images[:count] = batch
        replay()
        return [output[:count].to("cpu", copy=True) for output in outputs]

    def _record(self, images: Tensor) -> tuple[Callable[[], None], list[Tensor]]:
        """A function that runs the network on what ``images`` then holds, and the tensors that it fills."""
        with torch.cuda.device(self.device):
            graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # cuDNN and cuBLAS set themselves up at first use, which cannot be recorded
                for _ in range(3):
                    self._forward(images)
            with torch.cuda.graph(graph, stream=stream):
                outputs = self._forward(images)
        return graph.replay, outputs


class OpenVinoRunner:
    """Always two slices to a core, so a slice's result never depends on its batch. In bf16 where there is that."""

    def __init__(self, network: nn.Module, shape: tuple[int, ...]) -> None:
        ov = import_openvino()
        steps = ov.preprocess.PrePostProcessor(_converted(ov, network.eval(), (REQUEST_SLICES, *shape)))
        steps.input().tensor().set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        precision = "bf16" if has_fast_bf16(torch.device("cpu")) else "f32"
        options = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
        self.model = openvino_core().compile_model(
            steps.build(), "CPU", {**options, "NUM_STREAMS": torch.get_num_threads()}
        )
        self.queue = ov.AsyncInferQueue(self.model, 4 * torch.get_num_threads())  # so that no core waits for Python
        self.queue.set_callback(_collect)

    def __call__(self, images: Tensor) -> list[Tensor]:
        outputs = [np.empty((len(images), *list(port.shape)[1:]), np.float32) for port in self.model.outputs]
        slices = images.cpu().permute(0, 2, 3, 1).contiguous().numpy()
        for start in range(0, len(slices), REQUEST_SLICES):
            part = slices[start : start + REQUEST_SLICES]
            filled = part if len(part) == REQUEST_SLICES else np.resize(part, (REQUEST_SLICES, *part.shape[1:]))
            self.queue.start_async(filled, [output[start : start + len(part)] for output in outputs], share_inputs=True)
        self.queue.wait_all()
        return [torch.from_numpy(output) for output in outputs]


def _collect(request: Any, targets: list[np.ndarray]) -> None:
    for target, tensor in zip(targets, request.output_tensors, strict=True):
        target[:] = tensor.data[: len(target)]


def import_openvino() -> ModuleType:
    """Import OpenVINO without its usage reporting: where that module cannot be imported, it uses a silent stub."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


@cache
def openvino_core() -> Any:
    """One for the life of the process.

    Each core sets a signal stack of its own, and on being freed puts back the one before, even if that is gone. The
    next signal of any kind would then kill the process.
    """
    return import_openvino().Core()


def _converted(ov: ModuleType, network: nn.Module, shape: tuple[int, ...]) -> Any:
    """The network as an OpenVINO model, cached by its weights and the source of the networks."""
    weights = io.BytesIO()
    torch.save(network.state_dict(), weights)
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("networks/*.py")))
    key = hashlib.sha256(weights.getvalue() + sources + f"{shape} {ov.__version__}".encode()).hexdigest()
    folder = user_cache_path("brain-tumor-bundle") / key[:32]
    with suppress(OSError, RuntimeError):
        if (folder / "sha256").read_bytes() == _cache_digest(folder):
            return openvino_core().read_model(folder / "model.xml")
    shutil.rmtree(folder, ignore_errors=True)  # a damaged one
    model = ov.convert_model(network, example_input=torch.zeros(shape), input=list(shape))
    with suppress(OSError, RuntimeError):  # a cache that cannot be written, or that another process just filled
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            ov.save_model(model, Path(scratch, "new", "model.xml"), compress_to_fp16=False)
            Path(scratch, "new", "sha256").write_bytes(_cache_digest(Path(scratch, "new")))
            Path(scratch, "new").rename(folder)
    return model


def _cache_digest(folder: Path) -> bytes:
    return hashlib.sha256((folder / "model.xml").read_bytes() + (folder / "model.bin").read_bytes()).digest()
