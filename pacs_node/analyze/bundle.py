"""The one place where the node takes the analyzer from a bundle, shipped or retrained."""

import hashlib
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import monai_bundle

from ..errors import UserError
from .results import Model

ANALYZER_API = 1
SHIPPED = Path(monai_bundle.__file__).parent
REQUIRED_FILES = ("configs/metadata.json", "configs/inference.yaml", "models/model.pt", "models/calibration.json")


class Analyzer(Protocol):
    """Arrays and plain values only: the bundle's ``scripts.x`` is not our ``monai_bundle.scripts.x``."""

    def assess(self, volume: Mapping[str, Any]) -> dict[str, Any]: ...

    def conclude(self, assessments: Sequence[Mapping[str, Any]]) -> dict[str, Any]: ...


def describe_bundle(folder: Path) -> Model:
    """Check a bundle without running any of it."""
    for name in REQUIRED_FILES:
        if not (folder / name).is_file():
            raise UserError(f"{folder} is not a complete bundle: it has no {name}.")
    try:
        metadata = json.loads((folder / REQUIRED_FILES[0]).read_bytes())
        name, version, api = metadata["name"], metadata["version"], metadata["analyzer_api"]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / REQUIRED_FILES[0]} must be JSON with name, version and analyzer_api.") from None
    if api != ANALYZER_API:
        raise UserError(f"The bundle {folder} has analyzer_api {api}, and this node runs {ANALYZER_API}.")
    content = hashlib.sha256()
    for path in [folder / name for name in REQUIRED_FILES] + sorted(folder.glob("scripts/**/*.py")):
        content.update(path.read_bytes())
    return Model(name=name, version=version, digest=content.hexdigest()[:12])


def load_analyzer(folder: Path, device: str) -> Analyzer:
    """A process can do this for one bundle only: a second would silently run the first one's code."""
    from monai.bundle import ConfigParser

    if "scripts" in sys.modules:
        raise RuntimeError("This process already holds a bundle.")
    sys.path.insert(0, str(folder))
    parser = ConfigParser()
    parser.read_config(folder / "configs" / "inference.yaml")
    parser.update({"bundle_root": str(folder), "device_name": device})
    return parser.get_parsed_content("plain_analyzer")
