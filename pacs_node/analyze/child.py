"""What runs in the analysis process."""

import faulthandler
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

from monai_bundle.interface import (
    SeriesFiles,
    SeriesResult,
    StudyContext,
    StudyResult,
    analyzer_api,
    describe_bundle,
    wrap_api_1,
)

from ..errors import DeviceError, UserError
from ..logs import configure_logging, describe

logger = logging.getLogger(__name__)
DEVICE_ERRORS = ("DeviceError", "OutOfMemoryError", "AcceleratorError")
DEVICE_WORDS = ("CUDA", "cuDNN", "CUBLAS")
"""The bundle's own error and PyTorch's, by name, as the node imports neither. Others tell by their message."""
_analyzer: Any
"""The bundle's ``plain_analyzer``. Its ``scripts.x`` is not our ``monai_bundle.scripts.x``, so only plain values
cross."""


class AnalysisError(Exception):
    """The analysis raised, crashed or hung. The message holds no patient data."""


def prepare() -> int:
    """Leave stopping to the parent, which first lets work finish, and never outlive it. Returns the process id."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    configure_logging()
    faulthandler.enable(sys.__stderr__ or sys.stderr, all_threads=False)  # it prints files and lines, and no values
    return os.getpid()


def _exit_with_parent() -> None:
    parent = parent_process()
    assert parent
    parent.join()
    os._exit(1)


def load(folder: Path, device: str) -> str:
    """Load a bundle, shipped or retrained, and run its networks once. Returns the name of the device."""
    global _analyzer
    from monai.bundle import ConfigParser

    try:
        sys.path.insert(0, str(folder))
        parser = ConfigParser()
        parser.read_config(folder / "configs" / "inference.yaml")
        parser.update({"bundle_root": str(folder), "device_name": device})
        _analyzer = parser.get_parsed_content("plain_analyzer")
        if analyzer_api(folder) == 1:
            chosen = parser.get_parsed_content("device", default=device)
            _analyzer = wrap_api_1(_analyzer, describe_bundle(folder), str(chosen))
        return _analyzer.try_networks()
    except Exception as error:
        cause = list(_causes(error))[-1]  # MONAI wraps each failure in several layers
        raise _device_error(error) or UserError(f"The bundle {folder} cannot be loaded: {_first_line(cause)}") from None


def examine(files: SeriesFiles) -> SeriesResult:
    with _blaming():
        return SeriesResult.model_validate(_analyzer.examine(vars(files)))


def conclude(series: Sequence[SeriesResult], context: StudyContext) -> StudyResult:
    with _blaming():
        return StudyResult.model_validate(
            _analyzer.conclude([one.model_dump() for one in series], context.model_dump())
        )


@contextmanager
def _blaming() -> Iterator[None]:
    """Tell the faults of the disk and of the device, for which work waits, from those of the study."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        if fault := _device_error(error):
            raise fault from None
        logger.exception("The analysis failed.")
        raise AnalysisError(f"the analysis failed with {describe(error)}") from None


def _device_error(error: BaseException) -> DeviceError | None:
    for cause in reversed(list(_causes(error))):
        names_device = isinstance(cause, RuntimeError) and any(word in _first_line(cause) for word in DEVICE_WORDS)
        if names_device or type(cause).__name__ in DEVICE_ERRORS:
            return DeviceError(f"The networks cannot run on the device: {_first_line(cause)}")
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]
