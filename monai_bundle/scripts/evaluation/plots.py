"""The pictures of the evaluation report, as data URLs."""

import base64
import io
from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from ..analysis.regions import CELL_PIXELS, GRID_CELLS, SEED_LOGIT
from ..labels import NOT_BRAIN
from .measure import Measures, Thumbnail
from .summary import Metric, slices_by_sequence


def _data_url(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=90)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def confusion(pairs: Sequence[tuple[str, str]], title: str) -> str:
    """A matrix of pairs of label and result."""
    counts = Counter(pairs)
    truths, results = (sorted({pair[side] for pair in pairs}) for side in (0, 1))
    matrix = np.array([[counts[truth, result] for result in results] for truth in truths])
    figure = Figure((5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1.8 * matrix.max())
    for (row, column), count in np.ndenumerate(matrix):
        axes.text(column, row, str(count), ha="center", va="center")
    axes.set_xticks(range(len(results)), results, rotation=20)
    axes.set_yticks(range(len(truths)), truths)
    axes.set(title=title, xlabel="Result", ylabel="Label")
    return _data_url(figure)


def curves(measures: Measures) -> str:
    """ROC, precision-recall and calibration curves."""
    scored = {
        "studies": [
            (s.entry.has_tumor, s.conclusion.score or 0) for s in measures.studies if s.entry.label != NOT_BRAIN
        ],
        "series alone": [
            (s.entry.has_tumor, s.assessment.score) for s in measures.series if s.entry.label != NOT_BRAIN
        ],
        "single slices": [(p.entry.has_tumor, p.score) for p in measures.pictures],
    }
    sets = {name: tuple(zip(*rows, strict=True)) for name, rows in scored.items() if len({row[0] for row in rows}) == 2}
    slices = {f"slices: {name}": columns[1:] for name, columns in slices_by_sequence(measures).items()}
    figure = Figure((13, 4.2), layout="constrained")
    roc, precision_recall, calibration = figure.subplots(1, 3)
    for name, (truths, scores) in (sets | slices).items():
        roc.plot(*roc_curve(truths, scores)[:2], label=name.replace("$", r"\$"))
        precision_recall.plot(*precision_recall_curve(truths, scores)[1::-1])
        if name in sets:
            calibration.plot(*calibration_curve(truths, scores, n_bins=5)[::-1], marker="o")
    calibration.plot([0, 1], [0, 1], ":", color="gray")
    roc.set(title="ROC", xlabel="False positive rate", ylabel="Sensitivity")
    precision_recall.set(title="Precision and recall", xlabel="Recall", ylabel="Precision")
    calibration.set(title="Calibration", xlabel="Mean score", ylabel="Fraction with a tumor")
    if sets or slices:
        roc.legend(loc="lower right", fontsize=8)
    return _data_url(figure)


def size_curve(metrics: Sequence[Metric]) -> str:
    """Detection against the diameter of placed lesions, with the intervals."""
    diameters_mm = [float(metric.name.split()[0]) for metric in metrics]
    figure = Figure((5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot(diameters_mm, [metric.value for metric in metrics], marker="o")
    axes.fill_between(diameters_mm, [metric.low for metric in metrics], [metric.high for metric in metrics], alpha=0.2)
    axes.set(
        title="Placed lesions", xlabel="Diameter (mm)", ylabel="Fraction found", xticks=diameters_mm, ylim=(0, 1.02)
    )
    return _data_url(figure)


def thumbnail(item: Thumbnail) -> str:
    """A slice with its mask and the detector's region."""
    figure = Figure((2.5, 2.5))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(item.image, cmap="gray", vmin=0, vmax=255)
    cells = np.arange(GRID_CELLS) * CELL_PIXELS - 0.5
    for values, level, color in ((item.truth.astype(float), 0.5, "deepskyblue"), (item.logits, SEED_LOGIT, "orange")):
        if values.min() < level < values.max():
            axes.contour(cells, cells, values, [level], colors=color, linewidths=1, linestyles="solid")
    axes.set_axis_off()
    return _data_url(figure)
