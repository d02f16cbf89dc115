"""What is measured in each epoch. MONAI's handlers write it to the log and to TensorBoard."""

from typing import Any

from ignite.engine import Engine, Events
from ignite.metrics import Average

from . import processes


class EpochMetrics:
    def __init__(self, validator: Engine, batch_size: int) -> None:
        self.validator, self.batch_size = validator, batch_size

    def attach(self, engine: Engine) -> None:
        Average(output_transform=lambda output: output["loss"].detach()).attach(engine, "loss")
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)

    def _end_epoch(self, engine: Any) -> None:
        state = engine.state
        images = state.epoch_length * self.batch_size * processes.count()
        state.metrics = {
            "loss": float(state.metrics["loss"]),
            "learning_rate": engine.optimizer.param_groups[0]["lr"],
            "images_per_second": images / state.times["EPOCH_COMPLETED"],
            **(self.validator.state.metrics if self.validator.state.epoch == state.epoch else {}),
        }
