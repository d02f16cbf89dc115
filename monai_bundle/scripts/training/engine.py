"""The parts that make MONAI's trainer fast on these networks."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from ..hardware import has_fast_bf16, keep_freed_memory
from ..networks.blocks import Conv, Parallel


def trainable(network: nn.Module, part: str, device: torch.device) -> nn.Module:
    """Move the network to the device, and return the child that is trained, or for "" all of it."""
    keep_freed_memory(up_to_mb=2000)
    child = network.to(device, memory_format=torch.channels_last).get_submodule(part)  # type: ignore[call-overload]
    for module in child.modules():
        if isinstance(module, Conv | Parallel | nn.MaxPool2d) and device.type == "cpu":
            module.register_forward_hook(_keep_gradient_channels_last)
    return child


def _keep_gradient_channels_last(_module: nn.Module, _inputs: object, output: Tensor) -> None:
    # Concatenation and pooling hand back strided gradients, on which the CPU's kernels are several times slower.
    if output.requires_grad:
        output.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))


class AutocastInferer(Inferer):
    """Runs the network in bf16 where the hardware has it, and returns fp32."""

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=has_fast_bf16(inputs.device)):
            output = network(inputs)
        return tuple(part.float() for part in output) if isinstance(output, tuple) else output.float()


def prepare_batch(batch: Mapping[str, Any], device: torch.device, non_blocking: bool = False) -> tuple[Tensor, Any]:
    label = batch["label"]
    moved = {key: value.to(device) for key, value in label.items()} if isinstance(label, dict) else label.to(device)
    return batch["image"].to(device, non_blocking=non_blocking), moved
