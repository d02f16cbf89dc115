"""The optimizers, and the schedule of their learning rate."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer, lr_scheduler

from ..errors import InputError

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

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "parts": [part.state_dict() for part in self.parts]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for part, state in zip(self.parts, state_dict["parts"], strict=True):
            part.load_state_dict(state)


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view, never a copy, of a channels-last kernel."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
