"""Inference through the bundle's CLI, on DICOM folders and on NIfTI and NRRD files."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .analysis.analyzer import Analyzer
from .analysis.verdict import conclude
from .errors import InputError
from .volumes.gathering import gather, walk
from .volumes.series import read_series

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    name: str
    series: dict[str, list[Path]]


def find_studies(dataset_dir: str) -> list[Study]:
    """DICOM files are grouped by study and patient. Each NIfTI or NRRD file is a study of its own."""
    root = Path(str(dataset_dir))
    found = gather(walk(root) if root.exists() else ())
    studies = [Study(name.partition(" ")[0], series) for name, series in found.studies.items()]
    if not (studies := studies + [Study(str(path), {path.name: [path]}) for path in found.volume_files]):
        raise InputError(f"There is no DICOM, NIfTI or NRRD file in {root}. Set --dataset_dir.")
    return studies


class StudyInferer:
    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer

    def __call__(self, study: Study) -> dict[str, Any]:
        assessed = [
            (key, self.analyzer.assess(volume)) for key, paths in study.series.items() for volume in read_series(paths)
        ]
        return {
            "study": study.name,
            **asdict(conclude([assessment for _, assessment in assessed])),
            "assessments": [{"series": key, **asdict(assessment)} for key, assessment in assessed],
        }


class StudyEvaluator:
    """Writes results.jsonl, with one line for each study."""

    def __init__(self, dataset: Sequence[Study], inferer: StudyInferer, output_dir: str) -> None:
        self.dataset, self.inferer, self.path = dataset, inferer, Path(output_dir) / "results.jsonl"

    def run(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("w") as file:
            for study in tqdm(self.dataset, "Analyzing", unit="study", disable=None):
                print(json.dumps(self.inferer(study)), file=file, flush=True)
        logger.info("The results are in %s", self.path)
