"""The parts that make MONAI's trainer fast on these networks."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from ..hardware import has_fast_bf16
from ..networks.blocks import Conv, Parallel


def load(network: nn.Module, device: torch.device, initial_weights: str | None) -> nn.Module:
    if initial_weights:
        network.load_state_dict(torch.load(initial_weights, map_location="cpu", weights_only=True))
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def trainable(network: nn.Module, part: str, part_weights: str | None) -> nn.Module:
    """The child of the network that this stage trains. It starts from ``part_weights``, if that names a model.pt."""
    child = network.get_submodule(part)
    if part_weights:
        weights = torch.load(part_weights, map_location="cpu", weights_only=True)
        child.load_state_dict({name: weights[f"{part}.{name}"] for name in child.state_dict()})
    for module in child.modules():
        if isinstance(module, Conv | Parallel | nn.MaxPool2d):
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


class ConvMuon(torch.optim.Optimizer):
    """Muon for the inner convolutions, each seen as a matrix, and AdamW for the rest, under one learning rate."""

    def __init__(self, network: nn.Module, lr: float, weight_decay: float) -> None:
        parameters = list(network.parameters())
        super().__init__(parameters, {"lr": lr})
        self.kernels = [p for p in parameters if p.ndim == 4 and min(p.shape[:2]) >= 16]
        self.matrices = [_as_matrix(kernel.detach()) for kernel in self.kernels]
        rest = [p for p in parameters if not any(p is kernel for kernel in self.kernels)]
        self.parts = (
            torch.optim.Muon(self.matrices, lr, weight_decay, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, lr, weight_decay=weight_decay / 5, fused=True),
        )

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            matrix.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = self.param_groups[0]["lr"]
            part.step()


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view, not a copy, of a channels-last kernel."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
