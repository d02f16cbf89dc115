"""What runs in the analysis process."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, TypeVar

from ..errors import UserError
from ..logs import configure_logging, describe
from ..spool.locks import hold_lock
from .bundle import Analyzer, load_analyzer

T = TypeVar("T")
_analyzer: Analyzer
_held = ExitStack()


def prepare() -> int:
    """Leave stopping to the parent, which first lets work finish, and never outlive it. Returns the process id."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    configure_logging()
    return os.getpid()


def _exit_with_parent() -> None:
    parent = parent_process()
    assert parent
    parent.join()
    os._exit(1)


def load(bundle: Path, device: str, ready_lock: Path | None) -> None:
    global _analyzer
    try:
        _analyzer = load_analyzer(bundle, device)
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:  # MONAI wraps each failure in several layers
            cause = cause.__cause__
        raise UserError(f"The bundle {bundle} cannot be loaded: {str(cause).splitlines()[0]}") from None
    if ready_lock:
        _held.enter_context(hold_lock(ready_lock))


class AnalysisError(Exception):
    """The analysis raised, crashed or hung. The message holds no patient data."""


def run(function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(_analyzer, *arguments)
    except OSError as error:
        if error.errno:  # the disk's fault and not the study's, so the job must wait for it
            raise
        raise AnalysisError(f"the analysis failed with {type(error).__name__}") from None
    except Exception as error:
        raise AnalysisError(f"the analysis failed with {describe(error)}") from None


def conclude(analyzer: Analyzer, assessments: list[dict[str, Any]]) -> dict[str, Any]:
    return analyzer.conclude(assessments)
