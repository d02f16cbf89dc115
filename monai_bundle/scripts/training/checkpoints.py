"""Resuming: a killed training goes on from its last whole epoch, and ends as if it had not been stopped."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.handlers import CheckpointLoader, CheckpointSaver

from . import processes


class Checkpoints:
    """Keeps the state of ``parts`` in ``work_dir``. Only a training with the same ``record`` takes it up."""

    def __init__(self, parts: Mapping[str, Any], record: Mapping[str, Any], work_dir: str, seed: int) -> None:
        self.parts, self.seed = {name: part for name, part in parts.items() if hasattr(part, "state_dict")}, seed
        key = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]
        self.folder = Path(work_dir) / f"checkpoints-{key}"

    def attach(self, engine: Engine) -> None:
        parts = self.parts | {"trainer": engine}
        saved = sorted(self.folder.glob("*epoch=*.pt"), key=lambda path: int(path.stem.rpartition("=")[2]))
        if saved:
            CheckpointLoader(str(saved[-1]), parts, map_location={"cuda:0": "cpu"}, name=__name__).attach(engine)
        CheckpointSaver(str(self.folder), parts, save_interval=1, n_saved=1).attach(engine)
        engine.add_event_handler(Events.EPOCH_STARTED, self._seed_epoch)

    def _seed_epoch(self, engine: Engine) -> None:
        entropy = np.random.SeedSequence([self.seed, engine.state.epoch, processes.rank()])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
