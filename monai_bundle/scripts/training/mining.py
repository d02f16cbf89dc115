"""Drawing hard slices more often."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor


class HardSliceMiner:
    """A handler that notes the error on each slice, so that it is drawn up to ``1 + strength`` times as often.

    ``errors`` gives them, from 0 to 1, for a batch's prediction and label.
    """

    def __init__(
        self, difficulty: Tensor, errors: Callable[[Any, Mapping[str, Tensor]], Tensor], strength: float
    ) -> None:
        self.difficulty = difficulty.fill_(1 + strength / 4)
        self.errors, self.strength = errors, strength

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._note_errors)

    @torch.no_grad()
    def _note_errors(self, engine: Engine) -> None:
        output: Any = engine.state.output
        indices = output["label"]["slice_index"].cpu()
        wanted = 1 + self.strength * self.errors(output["pred"], output["label"]).cpu()
        real = indices >= 0
        self.difficulty[indices[real]] = torch.lerp(self.difficulty[indices[real]], wanted[real], 0.6)
