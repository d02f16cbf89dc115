"""Running a table of the papers' experiments, one after another."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai import bundle
from sklearn.model_selection import ParameterGrid

from ..datasets.tables import write_table
from ..errors import InputError
from .scores import FIGURES

Grid = Sequence[Mapping[str, Sequence[Any]]]
logger = logging.getLogger(__name__)


def run_sweep(
    sweeps: Mapping[str, Grid],
    sweep: str,
    bundle_root: str,
    output_dir: str,
    dataset_dir: str,
    overrides: Mapping[str, Any],
) -> None:
    """A run that has finished with the same settings is not repeated, and one that was cut short resumes."""
    if sweep not in sweeps:
        raise InputError(f"There is no sweep '{sweep}'. Use one of {', '.join(sweeps)}.")
    folder, rows = Path(output_dir, sweep), []
    for settings in ParameterGrid(list(sweeps[sweep])):
        others = (f"{key}={value}" for key, value in sorted(settings.items()) if key != "overlays")
        name = " ".join([settings["overlays"], *others])
        result = _run(
            {**settings, **overrides, "dataset_dir": dataset_dir},
            Path(bundle_root, "configs"),
            folder / re.sub(r"[^\w.=-]+", "_", name),
        )
        rows.append([name, result["recipe"]["epochs"], *(f"{result[figure]:.3f}" for figure in FIGURES)])
    header = ["run", "epochs", *FIGURES]
    write_table(folder / "table.csv", header, rows)
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")


def _run(settings: dict[str, Any], configs: Path, folder: Path) -> dict[str, Any]:
    asked, marker = json.dumps(settings, sort_keys=True), Path(f"{folder}.work", "finished.json")
    if not (marker.exists() and marker.read_text() == asked and (folder / "figures.json").exists()):
        logger.info("Running %s", folder.name)
        marker.unlink(missing_ok=True)
        overlays = [configs / "papers" / f"{name}.yaml" for name in ("pictures", *settings.pop("overlays").split())]
        files = [str(path) for path in (configs / "train.yaml", *overlays)]
        bundle.run(config_file=files, output_dir=str(folder), **settings)
        marker.write_text(asked)
    return json.loads((folder / "figures.json").read_bytes())
