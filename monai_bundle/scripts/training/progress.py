"""A trainer's progress bar, log lines and TensorBoard curves."""

import logging
from typing import Any

from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar
from ignite.metrics import Average, RunningAverage
from torch.utils.tensorboard import SummaryWriter

from . import processes

logger = logging.getLogger(__name__)


class Progress:
    def __init__(self, validator: Engine, batch_size: int, work_dir: str) -> None:
        self.validator, self.batch_size, self.work_dir = validator, batch_size, work_dir

    def attach(self, engine: Engine) -> None:
        RunningAverage(output_transform=_loss).attach(engine, "loss")
        Average(output_transform=_loss).attach(engine, "epoch_loss")
        if processes.rank() == 0:
            ProgressBar(disable=None).attach(engine, ["loss"])
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)

    def _end_epoch(self, engine: Any) -> None:
        state = engine.state
        values = {
            "loss": state.metrics["epoch_loss"],
            "learning_rate": engine.optimizer.param_groups[0]["lr"],
            "images_per_second": state.epoch_length
            * self.batch_size
            * processes.count()
            / state.times["EPOCH_COMPLETED"],
        }
        if self.validator.state.epoch == state.epoch:
            values |= self.validator.state.metrics
        with SummaryWriter(self.work_dir) as curves:
            for name, value in values.items():
                curves.add_scalar(name, value, state.epoch)
        logger.info("Epoch %d: %s", state.epoch, ", ".join(f"{name} {value:.4g}" for name, value in values.items()))


def _loss(output: dict[str, Any]) -> Any:
    return output["loss"].detach()
