"""The node's analysis and reports for files on disk, with no network and no spool."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydicom import Dataset

from monai_bundle.interface import Analysis, LazyStudy, analyze_study, read_header

from .analyze.process import AnalysisProcess
from .report.header import Header
from .report.objects import build_objects, encode
from .settings import Settings


def analyze_studies(studies: Sequence[LazyStudy], settings: Settings) -> Generator[Analysis, None, None]:
    """The next study is analyzed while the caller has this one."""
    with ThreadPoolExecutor(1) as ahead, AnalysisProcess(settings) as process:
        yield from ahead.map(lambda study: analyze_study(study.read(), process, settings.min_age_years), studies)


def write_report(analysis: Analysis, out: Path, segmentation: bool = False) -> Path | None:
    """Write a study's report into a folder named by its UID, unless the study is out of scope."""
    result = analysis.result
    if result.out_of_scope:
        return None
    header = Header(result, read_header(analysis.header_file) if analysis.header_file else Dataset())
    folder = out / result.study_uid
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    objects = build_objects(header, segmentation)
    for stale in (*folder.glob("key_image-?.dcm"), *folder.glob("segmentation-?.dcm")):
        stale.unlink()
    for name, dataset in objects.items():
        (folder / name).write_bytes(encode(dataset))
    return folder
