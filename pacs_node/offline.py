"""The node's analysis and reports for files on disk, with no network and no spool."""

import hashlib
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from monai_bundle.scripts.volumes.gathering import Gathered
from monai_bundle.scripts.volumes.opening import read_front

from .analyze.process import AnalysisProcess
from .analyze.results import SeriesResult, StudyResult
from .analyze.series import SeriesFiles
from .analyze.study import decide, lead_series
from .digests import derived_uid, digest
from .report.header import Header
from .report.objects import build_objects, encode
from .settings import Settings


@dataclass(frozen=True)
class AnalyzedStudy:
    result: StudyResult
    source: Path
    """One of the study's files."""
    front: Dataset


def analyze_inputs(inputs: Gathered, settings: Settings) -> Generator[AnalyzedStudy, None, None]:
    """Each NIfTI or NRRD file is a study of its own. The next study is analyzed while the caller has this one."""
    with ThreadPoolExecutor(1) as ahead, AnalysisProcess(settings) as analysis:

        def decided(uid: str, series: Sequence[SeriesResult]) -> StudyResult:
            return decide(uid, series, analysis.conclude, analysis.model, settings.min_age_years)

        def dicom_study(uid: str) -> AnalyzedStudy:
            listed = {key: _series_files(key, paths) for key, paths in inputs.studies[uid].items()}
            series = [analysis.examine(files) for files in listed.values()]
            lead = lead_series(series)
            source = next(path for path in reversed(listed[lead.key].paths) if path.name == lead.latest_file)
            return AnalyzedStudy(decided(uid, series), source, read_front(source))

        def volume_file(path: Path) -> AnalyzedStudy:
            content = _series_files("", [path]).content_digest
            series = [analysis.examine(SeriesFiles(content, (path,), content))]
            return AnalyzedStudy(decided(derived_uid("study", content), series), path, Dataset())

        yield from ahead.map(dicom_study, inputs.studies)
        yield from ahead.map(volume_file, inputs.volume_files)


def _series_files(key: str, paths: Sequence[Path]) -> SeriesFiles:
    def file_digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return SeriesFiles(key, tuple(paths), digest(*map(file_digest, paths)))


def write_report(study: AnalyzedStudy, out: Path, segmentation: bool = False) -> Path | None:
    """Write a study's report into a folder named by its UID, unless the study is out of scope."""
    result = study.result
    if result.outcome.out_of_scope:
        return None
    header = Header(result.outcome, study.front, digest(result.outcome.study_uid, result.digest, result.identity))
    folder = out / result.outcome.study_uid
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    objects = build_objects(header, result.evidence, segmentation)
    for stale in (*folder.glob("key_image-?.dcm"), *folder.glob("segmentation-?.dcm")):
        stale.unlink()
    for name, dataset in objects.items():
        (folder / name).write_bytes(encode(dataset))
    return folder
