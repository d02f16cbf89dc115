"""Commands that analyze studies on request."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from ..errors import UserError
from .options import with_settings

if TYPE_CHECKING:
    from monai_bundle.interface import StudyResult

    from ..settings import Settings


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Write each study's report here.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each study.")
@click.option("--segmentation", is_flag=True, help="With --out, write DICOM Segmentations too.")
@with_settings("bundle", "device")
def analyze(settings: "Settings", paths: tuple[Path, ...], out: Path | None, as_json: bool, segmentation: bool) -> None:
    """Analyze DICOM folders, zips, and NIfTI or NRRD files, with no network."""
    import json

    from tqdm import tqdm

    from monai_bundle.interface import gather, list_studies, study_uid

    from ..analyze.inputs import list_files
    from ..offline import analyze_studies, write_report

    with TemporaryDirectory(prefix="pacs-node-") as scratch, ExitStack() as stack:
        files = list(list_files(paths, Path(scratch), settings.limits))
        inputs = gather(tqdm(files, "Reading", unit="file", disable=None, leave=False), study_uid)
        if inputs.skipped_files:
            click.echo(f"Skipped {inputs.skipped_files} file(s) that are not DICOM, NIfTI or NRRD images.", err=True)
        if not (studies := list_studies(inputs)):
            raise UserError("There is no DICOM, NIfTI or NRRD image to analyze in the given paths.")
        if out:
            out.mkdir(parents=True, exist_ok=True)
        analyses = stack.enter_context(closing(analyze_studies(studies, settings)))
        progress = tqdm(analyses, "Analyzing", len(studies), unit="study", disable=None, leave=False)
        for study, analysis in zip(studies, progress, strict=True):
            result = analysis.result
            folder = write_report(analysis, out, segmentation) if out else None
            source = analysis.header_file.parent if analysis.header_file else next(iter(study.paths.values()))[0]
            path = "(in a zip)" if source.is_relative_to(scratch) else str(source)
            if as_json:
                tqdm.write(json.dumps(result.summary() | {"path": path}))
            else:
                lines = [*_describe(result), *([f"The report is in {folder}"] if folder else [])]
                tqdm.write("\n  ".join([f"{path}: study {result.study_uid}", *lines]))


def _describe(result: "StudyResult") -> Iterable[str]:
    from ..report import wording

    caveats = " ".join([wording.DISCLAIMER, *wording.caveats(result)])
    series = map(wording.series_text, result.series)
    return (*wording.impression(result), *series, caveats, f"Model: {wording.model_text(result)}")


@click.command()
@click.option("--from", "source", required=True, metavar="NAME|AET@HOST:PORT", help="The PACS to fetch from.")
@click.option("--accession", "accessions", multiple=True, help="An accession number. Repeatable.")
@click.option("--patient-id", "patient_ids", multiple=True, help="A patient id. Repeatable.")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), help="The first study date.")
@click.option("--until", type=click.DateTime(["%Y-%m-%d"]), help="The last study date.")
@click.option("--move", is_flag=True, help="Use C-MOVE to the node's port in place of C-GET.")
@click.option("--send", is_flag=True, help="Deliver the reports too. Otherwise they are only kept.")
@click.option(
    "--csv", "table", type=click.Path(dir_okay=False, path_type=Path), default="results.csv", show_default=True
)
@with_settings("data_dir", "aet")
def pull(settings: "Settings", source: str, move: bool, send: bool, table: Path, **criteria: object) -> None:
    """Fetch MR studies from a PACS for the running node to analyze. Run it again to resume."""
    from ..pull.batch import pull_studies
    from ..pull.query import Query

    pull_studies(settings, source, Query(**criteria), table, move=move, send=send)  # type: ignore[arg-type]
