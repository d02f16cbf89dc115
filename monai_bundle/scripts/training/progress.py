"""A trainer's progress bar, and its checkpoint after each epoch."""

import logging
from typing import Any

from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar
from ignite.metrics import Average, RunningAverage
from torch import nn

from .export import save_weights

logger = logging.getLogger(__name__)


class Progress:
    def __init__(self, network: nn.Module, output_dir: str) -> None:
        self.network = network
        self.output_dir = output_dir

    def attach(self, engine: Engine) -> None:
        RunningAverage(output_transform=_loss).attach(engine, "loss")
        Average(output_transform=_loss).attach(engine, "epoch_loss")
        ProgressBar(disable=None).attach(engine, ["loss"])
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)

    def _end_epoch(self, engine: Engine) -> None:
        save_weights(self.network, self.output_dir)
        logger.info("Epoch %d: loss %.3f, weights saved", engine.state.epoch, engine.state.metrics["epoch_loss"])


def _loss(output: dict[str, Any]) -> float:
    return output["loss"].item()
