"""Commands that analyze studies on request."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from ..errors import UserError
from .options import with_settings

if TYPE_CHECKING:
    from ..analyze.results import Outcome
    from ..settings import Settings

JSON_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("study_uid", "verdict", "score", "tumor_type", "reason", "findings"), True),
    "series": {"__all__": {"uid", "used", "reason", "sequence"}},
}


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

    from ..offline import analyze_inputs, write_report
    from ..select.inputs import gather_studies, list_files

    with TemporaryDirectory(prefix="pacs-node-") as scratch, ExitStack() as stack:
        files = list(list_files(paths, Path(scratch), settings.limits))
        inputs = gather_studies(tqdm(files, "Reading", unit="file", disable=None, leave=False))
        if inputs.skipped_files:
            click.echo(f"Skipped {inputs.skipped_files} file(s) that are not DICOM, NIfTI or NRRD images.", err=True)
        if not (count := len(inputs.studies) + len(inputs.volume_files)):
            raise UserError("There is no DICOM, NIfTI or NRRD image to analyze in the given paths.")
        if out:
            out.mkdir(parents=True, exist_ok=True)
        studies = stack.enter_context(closing(analyze_inputs(inputs, settings)))
        for study in tqdm(studies, "Analyzing", count, unit="study", disable=None, leave=False):
            outcome = study.result.outcome
            folder = write_report(study, out, segmentation) if out else None
            source = study.source.parent if study.front else study.source
            path = "(in a zip)" if source.is_relative_to(scratch) else str(source)
            if as_json:
                tqdm.write(json.dumps(outcome.model_dump(mode="json", include=JSON_FIELDS) | {"path": path}))
            else:
                lines = [*_describe(outcome), *([f"The report is in {folder}"] if folder else [])]
                tqdm.write("\n  ".join([f"{path}: study {outcome.study_uid}", *lines]))


def _describe(outcome: "Outcome") -> Iterable[str]:
    from ..report import wording

    series = map(wording.series_text, outcome.series)
    return (*wording.impression(outcome), *series, " ".join([wording.DISCLAIMER, *wording.caveats(outcome)]))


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
