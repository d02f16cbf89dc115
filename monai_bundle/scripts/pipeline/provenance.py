"""Which bundle a folder holds."""

import hashlib
import json
from pathlib import Path

from ..errors import InputError
from ..results import Bundle

ANALYZER_APIS = (1, 2)
REQUIRED_FILES = ("configs/metadata.json", "configs/inference.yaml", "models/model.pt", "models/calibration.json")


def describe_bundle(bundle_root: str | Path) -> Bundle:
    """Check a bundle without running any of it."""
    folder = Path(bundle_root)
    for name in REQUIRED_FILES:
        if not (folder / name).is_file():
            raise InputError(f"{folder} is not a complete bundle: it has no {name}.")
    try:
        metadata = json.loads((folder / REQUIRED_FILES[0]).read_bytes())
        name, version, api = metadata["name"], metadata["version"], metadata["analyzer_api"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / REQUIRED_FILES[0]} must be JSON with name, version and analyzer_api.") from None
    if api not in ANALYZER_APIS:
        raise InputError(f"The bundle {folder} has analyzer_api {api}, from a later release. Upgrade pacs-node.")
    content = hashlib.sha256()
    further = sorted([*folder.glob("scripts/**/*.py"), *folder.glob("models/*.npz")])
    for path in [folder / name for name in REQUIRED_FILES] + further:
        content.update(path.read_bytes())
    return Bundle(name=name, version=version, digest=content.hexdigest()[:12])


def analyzer_api(bundle_root: Path) -> int:
    """The version of the calls that a bundle's ``plain_analyzer`` takes."""
    return json.loads((bundle_root / REQUIRED_FILES[0]).read_bytes())["analyzer_api"]
