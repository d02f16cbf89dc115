"""Inference through the bundle's CLI, on DICOM folders and on NIfTI and NRRD files."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .errors import InputError
from .pipeline.files import LazyStudy, list_studies
from .pipeline.study import SeriesAnalyzer, analyze_study
from .volumes.gathering import gather, walk

logger = logging.getLogger(__name__)


def find_studies(dataset_dir: str) -> list[LazyStudy]:
    """DICOM files are grouped by study and patient. Each NIfTI or NRRD file is a study of its own."""
    root = Path(str(dataset_dir))
    if not (studies := list_studies(gather(walk(root) if root.exists() else ()))):
        raise InputError(f"There is no DICOM, NIfTI or NRRD file in {root}. Set --dataset_dir.")
    return studies


class StudyInferer:
    def __init__(self, analyzer: SeriesAnalyzer) -> None:
        self.analyzer = analyzer

    def __call__(self, study: LazyStudy) -> dict[str, Any]:
        """A study's result as ``pacs-node analyze --json`` gives it, under its UID or its file's path."""
        files = study.read()
        name = study.study_uid or str(files.series[0].paths[0])
        return {"study": name, **analyze_study(files, self.analyzer).result.summary()}


class StudyEvaluator:
    """Writes results.jsonl, with one line for each study."""

    def __init__(self, dataset: Sequence[LazyStudy], inferer: StudyInferer, output_dir: str) -> None:
        self.dataset, self.inferer, self.path = dataset, inferer, Path(output_dir) / "results.jsonl"

    def run(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("w") as file:
            for study in tqdm(self.dataset, "Analyzing", unit="study", disable=None):
                print(json.dumps(self.inferer(study)), file=file, flush=True)
        logger.info("The results are in %s", self.path)
