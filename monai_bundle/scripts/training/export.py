"""Writing a trained network out as a complete bundle of its own."""

import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from jinja2 import Template
from torch import nn

from ..analysis.networks import Networks
from ..datasets.entry import Entry
from ..errors import InputError
from ..evaluation.calibrate import calibrate_bundle
from ..labels import NO_TUMOR, Classes
from ..networks.deployed import BrainTumorNet
from . import processes
from .record import digest_files

COPIED = (
    "LICENSE",
    "configs/**/*.yaml",
    "configs/*.conf",
    "docs/*.md",
    "docs/*.txt",
    "models/template.npz",
    "scripts/**/*.py",
    "scripts/**/*.jinja",
)
"""Only these, so that nothing else that lies in the folder is passed on."""
logger = logging.getLogger(__name__)


def work_folder(output_dir: str) -> str:
    """Beside the bundle, so that checkpoints and lists of files are not passed on with it."""
    return f"{Path(output_dir).absolute()}.work"


def check_output(bundle_root: str, output_dir: str) -> None:
    """Refuse an output folder that would overwrite a bundle in use."""
    source, target = Path(bundle_root).resolve(), Path(output_dir).resolve()
    if target.is_relative_to(source) or source.is_relative_to(target) or target.name == "monai_bundle":
        raise InputError("Training never writes over its own bundle or the shipped one. Set another --output_dir.")


def save_weights(network: nn.Module, output_dir: str | Path) -> Path:
    """Save at half precision, which halves the file; the fast paths compute in 16 bits anyway."""
    weights = {
        name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    if not all(value.isfinite().all() for value in weights.values()):
        raise InputError("The training diverged, so nothing is written. Lower the --learning_rate.")
    path = Path(output_dir) / "models" / "model.pt"
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(weights, path)
    return path


@dataclass
class BundleWriter:
    """Made before training, so that what would spoil its end is said at its start."""

    bundle_root: str
    output_dir: str
    calibration_entries: Sequence[Entry]
    unchanged_detector: str | None
    """The weights that the detector comes from, if it is not trained, so that their calibration still holds."""
    name: str | None = None
    version: str | None = None

    def __post_init__(self) -> None:
        check_output(self.bundle_root, self.output_dir)
        self.series = [entry for entry in self.calibration_entries if not entry.is_picture]
        self.can_calibrate = any(e.has_tumor for e in self.series) and any(e.label == NO_TUMOR for e in self.series)
        inherited = Path(self.unchanged_detector).with_name("calibration.json") if self.unchanged_detector else None
        self.inherited = inherited.read_bytes() if inherited and inherited.exists() else None
        if not self.can_calibrate and not self.inherited:
            logger.warning(
                "The val split lacks whole series with and without a tumor. "
                "The bundle will have no calibration, and the node will refuse it until it has."
            )

    def write(self, network: BrainTumorNet, classes: Classes, record: Mapping[str, Any]) -> None:
        """The calibration goes first and comes back last, so the node never takes a half-written bundle."""
        if processes.rank():
            return
        source, target = Path(self.bundle_root), Path(self.output_dir)
        calibration = target / "models" / "calibration.json"
        calibration.unlink(missing_ok=True)
        weights = save_weights(network, target)
        for path in (path for pattern in COPIED for path in source.glob(pattern)):
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        metadata = self._metadata(classes, digest_files([weights]))
        (target / "configs" / "metadata.json").write_text(json.dumps(metadata, indent=2) + "\n")
        (target / "models" / "training.json").write_text(json.dumps(record, indent=2) + "\n")
        card = Template(Path(__file__).with_name("card.md.jinja").read_text(), keep_trailing_newline=True)
        (target / "docs" / "README.md").write_text(card.render(metadata=metadata, record=record), encoding="utf-8")
        if self.can_calibrate:
            networks = Networks(BrainTumorNet(classes), str(weights), next(network.parameters()).device)
            calibrate_bundle(networks, self.series, str(calibration))
        elif self.inherited:
            calibration.write_bytes(self.inherited)
        state = "ready for 'pacs-node serve --bundle'" if calibration.exists() else "not calibrated"
        logger.info("Version %s of the bundle is in %s, and is %s.", metadata["version"], target, state)

    def _metadata(self, classes: Classes, weights_digest: str) -> dict[str, Any]:
        metadata = json.loads(Path(self.bundle_root, "configs", "metadata.json").read_bytes())
        version = str(self.version or f"{metadata['version'].partition('+')[0]}+{weights_digest[:8]}")
        return metadata | {
            "name": self.name or metadata["name"].removesuffix(", retrained") + ", retrained",
            "version": version,
            "changelog": {version: "Retrained: see models/training.json", **metadata["changelog"]},
            "data_source": "See docs/data_license.txt for the initial weights, and models/training.json",
            **asdict(classes),
        }
