"""Resuming: a killed training goes on from its last whole epoch, and ends as if it had not been stopped."""

import hashlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from ignite.handlers import DiskSaver

from . import processes

logger = logging.getLogger(__name__)


class Checkpoints:
    """Keeps the state of ``parts`` in ``work_dir``. Only a training with the same ``record`` takes it up."""

    def __init__(self, parts: Mapping[str, Any], record: Mapping[str, Any], work_dir: str, seed: int) -> None:
        self.parts, self.seed = {name: part for name, part in parts.items() if hasattr(part, "state_dict")}, seed
        key = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]
        self.path = Path(work_dir) / f"checkpoint-{key}.pt"

    def attach(self, engine: Engine) -> None:
        self.parts["trainer"] = engine
        if self.path.exists():
            for name, state in torch.load(self.path, map_location="cpu", weights_only=True).items():
                self.parts[name].load_state_dict(state)
            logger.info("Resuming after epoch %d", engine.state.epoch)
        engine.add_event_handler(Events.EPOCH_STARTED, self._seed_epoch)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _save(self) -> None:
        save = DiskSaver(self.path.parent, atomic=True, require_empty=False)  # in the first process alone
        save({name: part.state_dict() for name, part in self.parts.items()}, self.path.name)

    def _seed_epoch(self, engine: Engine) -> None:
        entropy = np.random.SeedSequence([self.seed, engine.state.epoch, processes.rank()])
        torch.manual_seed(int(entropy.generate_state(1)[0]))


def run_to_end(trainer: Engine) -> None:
    """Run the epochs that are left. Ignite would start a finished training over."""
    if trainer.state.epoch < (trainer.state.max_epochs or 0):
        trainer.run()
