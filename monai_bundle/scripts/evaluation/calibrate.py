"""Fitting the scores and the thresholds to the validation split."""

import json
import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from ..analysis.calibration import Calibration
from ..errors import InputError
from ..labels import NO_TUMOR
from .measure import Measures

MAX_CLEARED_TUMORS = 0.05
MARGIN = 0.01
logger = logging.getLogger(__name__)


def uncalibrated() -> Calibration:
    """Scores are the detector's own probabilities, and nothing is named."""
    return Calibration(slope=1, intercept=0, suspected_threshold=2, doubtful_threshold=2)


def calibrate(
    measures: Measures, path: str, cleared_fraction: float = 0.95, unsuspected_fraction: float = 0.98
) -> Calibration:
    """``measures`` come from an ``uncalibrated`` analyzer.

    The negatives are tumor-free series, their perturbed copies, and the lesion-free parts of tumor series, which are
    the only negatives from the same scanners. The thresholds leave the given fractions of them below, each kind of
    negative weighing the same. The score is a logistic fit with both classes weighing the same.
    """
    series = [one for one in measures.series if one.assessment.used]
    tumors = [a.score for s in series if s.entry.has_tumor for a in (s.assessment, *s.perturbed.values()) if a.used]
    healthy = [
        a.score for s in series if s.entry.label == NO_TUMOR for a in (s.assessment, *s.perturbed.values()) if a.used
    ]
    beside = [s.lesion_free.score for s in series if s.lesion_free and s.lesion_free.used]
    if not tumors or not healthy:
        raise InputError("Calibration needs whole brain series with and without a tumor in the val split.")
    evidence = _evidence([*tumors, *healthy, *beside])
    kinds = 2 if beside else 1
    weights = np.concatenate(
        [
            np.full(len(part), fraction / max(len(part), 1))
            for part, fraction in ((tumors, 1), (healthy, 1 / kinds), (beside, 0.5))
        ]
    )
    is_tumor = np.arange(len(evidence)) < len(tumors)
    fit = LogisticRegression().fit(evidence[:, None], is_tumor, sample_weight=weights * len(series) / 2)
    if fit.coef_.item() <= 0:
        raise InputError("The detector scores tumors no higher than tumor-free series. Train it for longer.")
    scaled = replace(uncalibrated(), slope=round(fit.coef_.item(), 3), intercept=round(fit.intercept_.item(), 3))
    doubtful, suspected = np.quantile(
        evidence[~is_tumor], [cleared_fraction, unsuspected_fraction], weights=weights[~is_tumor], method="inverted_cdf"
    )
    if (gap := evidence[is_tumor].min() - evidence[~is_tumor].max()) > 0:  # few series, or easy ones: use the room
        doubtful, suspected = evidence[~is_tumor].max() + gap * np.array([0.25, 0.5])
    # However weak the detector, it must not clear the tumors that it was shown.
    studies = [s.conclusion.score for s in measures.studies if s.entry.has_tumor and s.conclusion.score is not None]
    doubtful = min(doubtful, _evidence(np.quantile(studies or tumors, MAX_CLEARED_TUMORS, method="lower")) - MARGIN)
    result = replace(scaled, doubtful_threshold=scaled.score(doubtful), suspected_threshold=scaled.score(suspected))
    Path(path).write_text(json.dumps(asdict(result), indent=2) + "\n")
    logger.info("Wrote %s: %s", path, result)
    return result


def _evidence(scores: ArrayLike) -> Any:
    return logit(np.clip(scores, 1e-9, 1 - 1e-9))
