"""Slices a second for each deployed network on the CPU. Each runtime gets its input in the layout that it likes."""

import io
import os
from collections.abc import Callable
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from monai_bundle.scripts.analysis.runtime import make_runner

from .stock import shipped_network
from .timing import compare, warm_seconds

SLICES, ROUNDS = 96, 9
CPU = torch.device("cpu")


def onnx_runtime(network: nn.Module, images: Tensor, batch_size: int) -> Callable[[], object]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    model = io.BytesIO()
    torch.onnx.export(network, (images[:batch_size],), model, input_names=["image"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow whoever runs next
    session = onnxruntime.InferenceSession(model.getvalue(), options, providers=["CPUExecutionProvider"])
    return lambda: [session.run(None, {"image": batch.numpy()}) for batch in images.split(batch_size)]


def main() -> None:
    network = shipped_network()
    for name, part, shape in (("PCNN", network.detector, (2, 224, 224)), ("MPFAN", network.classifier, (3, 120, 120))):
        images = torch.rand(SLICES, *shape)
        ours, plain = (make_runner(deepcopy(part), shape, CPU, runtime) for runtime in ("auto", "plain"))
        contenders = {
            "pacs-node": partial(ours, images.contiguous(memory_format=torch.channels_last)),
            "plain fp32 PyTorch": partial(plain, images),
            **{f"ONNX Runtime fp32, batches of {size}": onnx_runtime(part, images, size) for size in (1, 16)},
        }
        compare(name, warm_seconds(contenders, ROUNDS), SLICES)
