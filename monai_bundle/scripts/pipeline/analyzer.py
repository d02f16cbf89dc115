"""The pipeline's two steps, bound to a bundle's networks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..results import Bundle, SeriesResult, StudyContext, StudyResult
from .conclusion import conclude_study
from .files import SeriesFiles
from .series import Assess, examine_series


class StudyAnalyzer:
    def __init__(self, assess: Assess, bundle: Bundle) -> None:
        self.assess, self.bundle = assess, bundle

    def examine(self, files: SeriesFiles) -> SeriesResult:
        return examine_series(files, self.assess, self.bundle)

    def conclude(self, series: Sequence[SeriesResult], context: StudyContext) -> StudyResult:
        return conclude_study(series, context, self.bundle)


class PlainAnalyzer:
    """``analyzer_api`` 2, as the node calls it: plain values in and out, and no class of this bundle.

    ``try_networks`` runs each network once, and returns the name of the device.
    """

    def __init__(self, analyzer: StudyAnalyzer, try_networks: Callable[[], str]) -> None:
        self.analyzer, self.try_networks = analyzer, try_networks

    def examine(self, files: Mapping[str, Any]) -> dict[str, Any]:
        return self.analyzer.examine(SeriesFiles(**files)).model_dump()

    def conclude(self, series: Sequence[Mapping[str, Any]], context: Mapping[str, Any]) -> dict[str, Any]:
        results = [SeriesResult.model_validate(one) for one in series]
        return self.analyzer.conclude(results, StudyContext.model_validate(context)).model_dump()
