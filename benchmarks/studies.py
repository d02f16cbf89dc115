"""From a stored study to its encoded report objects, warm, on the CPU."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from monai_bundle.interface import SeriesFiles, StudyFiles, analyze_study, read_header, study_uid
from pacs_node.analyze.process import AnalysisProcess
from pacs_node.report.header import Header
from pacs_node.report.objects import build_objects, encode
from pacs_node.settings import Settings

from .inputs import stored_studies
from .stock import Loader, StockPipeline, stock_loaders
from .stock_report import stock_objects
from .timing import compare, medians, timed

ROUNDS = 5


def ours(analysis: AnalysisProcess, folders: Sequence[Path]) -> list[bytes]:
    """The steps of a node's job, through its analysis process."""
    listed = tuple(SeriesFiles(frozenset([one.name]), tuple(sorted(one.iterdir())), one.name) for one in folders)
    header = read_header(listed[0].paths[0])
    result = analyze_study(StudyFiles(study_uid(header), listed), analysis).result
    objects = build_objects(Header(result, header), segmentation=False)
    return [encode(dataset) for dataset in objects.values()]


def stock(pipeline: StockPipeline, load: Loader, folders: Sequence[Path]) -> list[bytes]:
    return [encode(dataset) for dataset in stock_objects(folders[0], pipeline.strongest(folders, load))]


def main() -> None:
    pipeline, loaders = StockPipeline(), stock_loaders()
    with TemporaryDirectory() as scratch, AnalysisProcess(Settings(device="cpu")) as analysis:
        for case, folders in stored_studies(Path(scratch)):
            contenders = {"pacs-node": partial(ours, analysis, folders)}
            contenders |= {name: partial(stock, pipeline, load, folders) for name, load in loaders.items()}
            has_key_image = {len(work()) > 1 for work in contenders.values()}
            compare(case, medians({name: partial(timed, work) for name, work in contenders.items()}, ROUNDS))
            if len(has_key_image) > 1:
                print("  They disagree on whether there is a finding.")
