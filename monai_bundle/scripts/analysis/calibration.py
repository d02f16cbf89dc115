"""The numbers that turn network outputs into scores and decisions. They live in ``models/calibration.json``."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter
from scipy.special import expit, logit

from ..errors import InputError


@dataclass(frozen=True)
class Calibration:
    slope: float
    intercept: float
    """A lesion's score is the sigmoid of ``slope * evidence + intercept``."""
    suspected_threshold: float
    doubtful_threshold: float
    """Scores between the two thresholds give "indeterminate"."""
    veto_threshold: float = 0.9
    """The classifier's probability of "no tumor" at which it overrules a detection."""
    sure_threshold: float = 0.85
    """The score from which it is not asked: a tumor of a kind that it does not know can be "no tumor" to it."""
    brain_threshold: float = 0.6
    """The probability of a structural brain that is needed for a volume to be used."""

    abnormal_threshold: float = 0.9
    """The detector's probability of any lesion from which a large area that is no tumor is reported."""
    type_threshold: float = 0.99
    """The probability from which a type is given."""
    small_lesion_logit: float | None = 4.5
    """The logit from which a small enhancing lesion is suspected. None turns that network off."""
    found_from_mm: float | None = None
    """The diameter under which over a tenth of enhancing lesions were missed, if that was measured."""

    def score(self, evidence: float) -> float:
        """From a region's highest logit."""
        return float(expit(self.slope * evidence + self.intercept))

    def small_lesion_score(self, peak: float) -> float:
        """On the same scale: ``small_lesion_logit`` gives the ``suspected_threshold``."""
        assert self.small_lesion_logit is not None
        return float(expit(logit(self.suspected_threshold) + self.slope * (peak - self.small_lesion_logit)))


def read_calibration(path: str) -> Calibration:
    if not Path(path).exists():
        raise InputError(f"There is no {path}. Calibrate the bundle: see docs/training.md in it.")
    # Training may pass on the calibration of a bundle with analyzer_api 1, whose thresholds' names end in "_from".
    return TypeAdapter(Calibration).validate_json(Path(path).read_bytes().replace(b'_from"', b'_threshold"'))
