"""All that the node takes from the shipped bundle: header reading, the result model, and the pipeline's entry.

Nothing here imports torch. The networks, shipped or retrained, are reached only through a bundle's ``plain_analyzer``.
"""

# ruff: noqa: F401

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .scripts.digests import DIGEST_CHARACTERS, derived_uid, digest
from .scripts.errors import InputError
from .scripts.labels import SEQUENCE_NAMES
from .scripts.pipeline.files import LazyStudy, SeriesFiles, StudyFiles, list_studies, quarantine, sop_digest
from .scripts.pipeline.provenance import analyzer_api, describe_bundle
from .scripts.pipeline.study import Analysis, Refusal, SeriesAnalyzer, analyze_study
from .scripts.results import (
    LOST,
    OUTLINE_COLOR,
    Assessment,
    Bundle,
    Finding,
    Patient,
    SeriesHeader,
    SeriesResult,
    SeriesUse,
    Side,
    SourceImage,
    StudyContext,
    StudyResult,
    Verdict,
)
from .scripts.text_files import decode_text
from .scripts.volumes.elements import items, text, values
from .scripts.volumes.exclusions import may_be_structural
from .scripts.volumes.gathering import gather, is_identified, walk
from .scripts.volumes.identity import PRODUCT, is_own, is_uid, read_date, read_sex, study_uid
from .scripts.volumes.instances import PIXEL_CLASSES, PRIVATE_CLASSES, series_key
from .scripts.volumes.opening import parse_header, read_header
from .scripts.volumes.stored import DECODERS

SHIPPED = Path(__file__).parent


def wrap_api_1(analyzer: Any, bundle: Bundle, device: str) -> Any:
    """Give the ``plain_analyzer`` of a bundle with ``analyzer_api`` 1 the calls of today's."""
    from .scripts.pipeline.api_1 import wrap_analyzer  # SciPy is slow to load, and a receiver needs none

    return wrap_analyzer(analyzer, bundle, device)


def read_format_1_series(stored: Mapping[str, Any]) -> SeriesResult:
    """A series' result as the node stored it in format 1."""
    from .scripts.pipeline.api_1 import read_stored_series

    return read_stored_series(stored)
