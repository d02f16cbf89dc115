"""Inference through the bundle's CLI, on DICOM folders and on NIfTI and NRRD files."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .analysis.analyzer import Analyzer
from .analysis.verdict import conclude
from .volumes.elements import text
from .volumes.files import is_volume_file
from .volumes.instances import series_key
from .volumes.opening import is_dicom, read_front
from .volumes.series import read_series

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    name: str
    series: dict[str, list[Path]]


def find_studies(dataset_dir: str) -> list[Study]:
    """DICOM files are grouped by study and patient. Each NIfTI or NRRD file is a study of its own."""
    root = Path(dataset_dir)
    studies: dict[tuple[str, str], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in filter(Path.is_file, [root] if root.is_file() else sorted(root.rglob("*"))):
        if is_volume_file(path):
            studies[str(path), ""][path.name].append(path)
        elif is_dicom(path) and (uid := text(front := read_front(path), "StudyInstanceUID")):
            studies[uid, text(front, "PatientID")][series_key(front)].append(path)
    if not studies:
        raise ValueError(f"There is no DICOM, NIfTI or NRRD file in {root}. Set --dataset_dir.")
    return [Study(name, series) for (name, _), series in studies.items()]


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
