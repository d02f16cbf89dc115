"""Writing an evaluation: CSVs of the studies and pictures, the metrics as JSON, and one HTML page."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from jinja2 import Template

from ..analysis.calibration import Calibration
from ..datasets.tables import write_table
from ..results import Bundle
from . import plots
from .measure import Measures, PictureMeasure, StudyMeasure
from .placement import Placement
from .summary import PLACED, summarize

logger = logging.getLogger(__name__)
GALLERY_ROW = 10
PICTURE_COLUMNS = ("image", "label", "detected", "score", "tumor_type")
COLUMNS = (
    "source",
    "subject",
    "study",
    "label",
    "series",
    "verdict",
    "score",
    "tumor_type",
    "findings",
    "right",
    "reason",
)


def write_report(
    measures: Measures,
    placements: Sequence[Placement],
    calibration: Calibration,
    bundle: Bundle,
    split: str,
    output_dir: str,
) -> None:
    """Each file names the bundle that was evaluated."""
    model = f"{bundle.name} {bundle.version} ({bundle.digest})"
    folder = Path(output_dir)
    folder.mkdir(parents=True, exist_ok=True)
    metrics = summarize(measures, placements)
    (folder / "figures.json").write_text(
        json.dumps([asdict(metric) | {"model": model} for metric in metrics], indent=1)
    )
    write_table(folder / "studies.csv", (*COLUMNS, "model"), ((*_row(study), model) for study in measures.studies))
    write_table(
        folder / "pictures.csv", (*PICTURE_COLUMNS, "model"), ((*_picture_row(one), model) for one in measures.pictures)
    )
    verdicts = [(study.entry.label, str(study.conclusion.verdict)) for study in measures.studies]
    types = [(p.entry.label, str(p.tumor_type)) for p in measures.pictures if p.entry.has_type]
    page = Template(Path(__file__).with_name("report.html.jinja").read_text(), autoescape=True).render(
        split=split,
        calibration=calibration,
        metrics=metrics,
        model=model,
        matrices=[
            plots.confusion(pairs, title)
            for pairs, title in ((verdicts, "Studies"), (types, "Type, by slice"))
            if pairs
        ],
        curves=plots.curves(measures),
        size_curve=plots.size_curve([metric for metric in metrics if metric.table == PLACED]) if placements else None,
        gallery=list(_gallery(measures)),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    for metric in metrics:
        counted = "" if metric.count is None else f" ({metric.count} of {metric.total})"
        logger.info("%s | %s: %.3f%s", metric.table, metric.name, metric.value, counted)
    logger.info("The report is %s", folder / "report.html")


def _row(study: StudyMeasure) -> tuple[object, ...]:
    entry, result = study.entry, study.conclusion
    return (
        *(entry.source, entry.subject, entry.study, entry.label, len(study.series), result.verdict),
        *(
            result.score and round(result.score, 4),
            result.tumor_type,
            len(result.findings),
            study.is_right,
            result.reason,
        ),
    )


def _picture_row(picture: PictureMeasure) -> tuple[object, ...]:
    tumor_type = picture.tumor_type if picture.detected and picture.is_typed else None
    return picture.entry.listed_as, picture.entry.label, picture.detected, round(picture.score, 4), tumor_type


def _gallery(measures: Measures) -> Iterator[tuple[str, str]]:
    series = [(s.entry, s.assessment.score, s.thumbnail) for s in measures.series if not StudyMeasure((s,)).is_right]
    pictures = [(p.entry, p.score, p.thumbnail) for p in measures.pictures if p.detected != p.entry.has_tumor]
    for errors in (series, pictures):
        for has_tumor, kind in ((True, "Missed"), (False, "Not cleared")):
            ranked = sorted(
                (e for e in errors if e[0].has_tumor == has_tumor), key=lambda e: e[1], reverse=not has_tumor
            )
            for entry, score, thumbnail in ranked[:GALLERY_ROW]:
                if thumbnail:
                    shown = f"{entry.label}, {entry.sequence or 'unknown sequence'}"
                    caption = f"{kind}: {shown}, score {score:.2f}. {entry.study}"
                    yield caption, plots.thumbnail(thumbnail)
