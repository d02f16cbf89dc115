"""Fitting the scores and the thresholds to the validation split."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from ..analysis.analyzer import Analyzer
from ..analysis.calibration import Calibration
from ..analysis.networks import Networks
from ..analysis.small_lesions import LEAST_LOGIT, find_small_lesions
from ..anatomy.alignment import align
from ..datasets.entry import Entry
from ..errors import InputError
from ..labels import NO_TUMOR
from ..networks.small_lesions import UNTRAINED_LOGIT
from ..volumes.volume import Floats
from .measure import Measures, measure, truth_cells
from .placement import DIAMETERS_MM, Placement, measure_placements

MAX_CLEARED_TUMORS = 0.05
MARGIN = 0.01
TOP_SCORE = 0.98
RELIABLY_FOUND = 0.9
LEAST_ENHANCED_SERIES = 8
NEAR_TUMOR_CELLS = (5, 11, 11)
logger = logging.getLogger(__name__)


def uncalibrated() -> Calibration:
    """Scores are the detector's own probabilities, and nothing is named."""
    return Calibration(
        slope=1, intercept=0, suspected_threshold=2, doubtful_threshold=2, abnormal_threshold=1, small_lesion_logit=None
    )


def calibrate(measures: Measures, cleared_fraction: float = 0.95, unsuspected_fraction: float = 0.98) -> Calibration:
    """``measures`` come from an ``uncalibrated`` analyzer.

    The negatives are tumor-free series, their perturbed copies, and the lesion-free parts of tumor series, which are
    the only negatives from the same scanners. The thresholds leave the given fractions of them below, each kind of
    negative weighing the same. The score is 0.5 where a logistic fit, with both classes weighing the same, has it.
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
    # The fit's own slope would give nearly every tumor the same score, by which studies could not be ranked.
    even_odds = -fit.intercept_.item() / fit.coef_.item()
    slope = min(fit.coef_.item(), logit(TOP_SCORE) / max(evidence.max() - even_odds, 1))
    slope, intercept = round(float(slope), 3), round(float(-slope * even_odds), 3)
    doubtful, suspected = (
        _threshold(evidence[~is_tumor], weights[~is_tumor], fraction)
        for fraction in (cleared_fraction, unsuspected_fraction)
    )
    if (gap := evidence[is_tumor].min() - evidence[~is_tumor].max()) > 0:  # few series, or easy ones: use the room
        doubtful, suspected = evidence[~is_tumor].max() + gap * np.array([0.25, 0.5])
    # However weak the detector, it must not clear the tumors that it was shown.
    studies = [s.conclusion.score for s in measures.studies if s.entry.has_tumor and s.conclusion.score is not None]
    doubtful = min(doubtful, _evidence(np.quantile(studies or tumors, MAX_CLEARED_TUMORS, method="lower")) - MARGIN)
    suspected_threshold, doubtful_threshold = (
        expit(slope * np.array([suspected, doubtful]) + intercept).round(4).tolist()
    )
    return Calibration(slope, intercept, suspected_threshold, doubtful_threshold)


def _threshold(negatives: Floats, weights: Floats, fraction: float) -> float:
    """Half way between the negative that completes the fraction and the next higher one."""
    last_below = np.quantile(negatives, fraction, weights=weights, method="inverted_cdf")
    return float(last_below + min(negatives[negatives > last_below], default=last_below + 2 * MARGIN)) / 2


def calibrate_bundle(
    networks: Networks,
    entries: Sequence[Entry],
    path: str,
    cleared_fraction: float = 0.95,
    unsuspected_fraction: float = 0.98,
) -> Calibration:
    """Fit the thresholds to the series among ``entries``, measure from which size lesions are found, and write both.

    ``unsuspected_fraction`` of the post-contrast series are left with no suspected small lesion but their known ones.
    """
    series = [entry for entry in entries if not entry.is_picture]
    fitted = calibrate(measure(Analyzer(networks, uncalibrated()), series), cleared_fraction, unsuspected_fraction)
    enhanced = [entry for entry in series if entry.sequence == "T1c" and (entry.label == NO_TUMOR or entry.mask)]
    if len(enhanced) >= LEAST_ENHANCED_SERIES:
        peaks = [highest_false_peak(networks, entry) for entry in enhanced]
        small_lesion_logit = np.quantile(peaks, unsuspected_fraction, method="inverted_cdf") + MARGIN
        fitted = replace(fitted, small_lesion_logit=round(float(small_lesion_logit), 2))
    fitted = replace(fitted, found_from_mm=_found_from_mm(measure_placements(Analyzer(networks, fitted), series)))
    Path(path).write_text(json.dumps(asdict(fitted), indent=2) + "\n")
    logger.info("Wrote %s: %s", path, fitted)
    return fitted


def highest_false_peak(networks: Networks, entry: Entry) -> float:
    """Of the map of small lesions, within the brain and away from the entry's own tumor."""
    volume, mask = entry.read()
    output = networks.detect(volume)
    near_tumor = ndimage.maximum_filter(truth_cells(output, mask), NEAR_TUMOR_CELLS)
    logits = np.where(near_tumor, UNTRAINED_LOGIT, networks.detect_small(output))
    regions = find_small_lesions(logits, output, align(output.head))
    return max((region.peak for region in regions), default=LEAST_LOGIT)


def _found_from_mm(placements: Sequence[Placement]) -> float | None:
    if not placements:
        return None
    found_from_mm = max(DIAMETERS_MM)
    for diameter_mm in sorted(DIAMETERS_MM, reverse=True):
        if np.mean([one.is_found for one in placements if one.diameter_mm == diameter_mm]) < RELIABLY_FOUND:
            break
        found_from_mm = diameter_mm
    return found_from_mm


def _evidence(scores: ArrayLike) -> Any:
    return logit(np.clip(scores, 1e-9, 1 - 1e-9))
