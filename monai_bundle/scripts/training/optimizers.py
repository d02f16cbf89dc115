"""The optimizers, and the schedule of their learning rate."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer, lr_scheduler

from ..errors import InputError
from ..hardware import has_fast_bf16

MIN_MUON_CHANNELS = 16
MUON_MOMENTUM = 0.9
ADAMW_UPDATE_RMS = 0.2
"""Muon's updates are scaled to the size of AdamW's, so that one learning rate suits both."""
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
STOCK: dict[str, tuple[Any, dict[str, Any]]] = {
    "adam": (torch.optim.Adam, {"fused": True}),
    "adadelta": (torch.optim.Adadelta, {}),
    "adagrad": (torch.optim.Adagrad, {}),
    "rmsprop": (torch.optim.RMSprop, {"alpha": 0.9}),  # as in Keras, which the papers used
    "sgd": (torch.optim.SGD, {}),
}


def make_optimizer(name: str, network: nn.Module, lr: float, weight_decay: float) -> Optimizer:
    if name.lower() == "muon":
        return ConvMuon(network, lr, weight_decay)
    if name.lower() not in STOCK:
        raise InputError(f"The optimizer '{name}' is unknown. Use one of muon, {', '.join(STOCK)}.")
    kind, options = STOCK[name.lower()]
    return kind(network.parameters(), lr=lr, weight_decay=weight_decay, **options)


def make_schedule(optimizer: Optimizer, steps: int, anneal: bool) -> lr_scheduler.LRScheduler:
    """A constant rate or, with ``anneal``, a short warm-up and then a straight line down."""
    if not anneal:
        return lr_scheduler.ConstantLR(optimizer, factor=1)
    warm_up = max(1.0, 0.03 * steps)
    return lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / warm_up, 1) * (1 - step / steps))


class ConvMuon(Optimizer):
    """Muon for the inner convolutions, each seen as a matrix, and AdamW for the rest, under one learning rate.

    PyTorch's own Muon always computes in bf16, which takes as long as the whole backward pass on a CPU without it.
    """

    def __init__(self, network: nn.Module, lr: float, weight_decay: float) -> None:
        parameters = list(network.parameters())
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.kernels = [p for p in parameters if p.ndim == 4 and min(p.shape[:2]) >= MIN_MUON_CHANNELS]
        rest = [p for p in parameters if not any(p is kernel for kernel in self.kernels)]
        self.adamw = torch.optim.AdamW(rest, lr, weight_decay=weight_decay / 5, fused=True)
        self.dtype = torch.bfloat16 if has_fast_bf16(parameters[0].device) else torch.float32

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        lr, weight_decay = self.param_groups[0]["lr"], self.param_groups[0]["weight_decay"]
        for kernel in self.kernels:
            if kernel.grad is None:
                continue
            gradient = _as_matrix(kernel.grad)
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(gradient))
            momentum.lerp_(gradient, 1 - MUON_MOMENTUM)
            update = _orthogonalize(gradient.lerp(momentum, MUON_MOMENTUM).to(self.dtype))
            kernel.mul_(1 - lr * weight_decay)
            _as_matrix(kernel).sub_(update, alpha=lr * ADAMW_UPDATE_RMS * max(update.shape) ** 0.5)
        self.adamw.param_groups[0]["lr"] = lr
        self.adamw.step()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "adamw": self.adamw.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.adamw.load_state_dict(state_dict["adamw"])


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1, by five Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view, never a copy, of a channels-last kernel."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
