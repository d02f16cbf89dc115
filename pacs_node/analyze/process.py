"""The long-lived child process that holds the bundle, so that a bad file can take down nothing else."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from tenacity import Retrying, retry, retry_if_exception_type, stop_after_attempt

from ..settings import Settings
from . import child
from .bundle import SHIPPED, describe_bundle
from .child import AnalysisError
from .results import SeriesResult
from .series import SeriesFiles, examine, set_aside

logger = logging.getLogger(__name__)
T = TypeVar("T")
TRIES = 3
TUNING = {
    "GOMP_SPINCOUNT": "10000",  # idle threads of PyTorch and NumPy soon leave the cores to OpenVINO's
    "OPENBLAS_NUM_THREADS": "1",
}


@contextmanager
def _tuned_environment() -> Iterator[None]:
    """The libraries read these as they load, so the child must start with them. The user's own values stand."""
    added = {name: value for name, value in TUNING.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


class AnalysisProcess:
    """``ready_lock`` is held by the child while it can work."""

    def __init__(self, settings: Settings, ready_lock: Path | None = None) -> None:
        self.bundle = (settings.bundle or SHIPPED).resolve()
        self.model = describe_bundle(self.bundle)
        self._settings, self._ready_lock = settings, ready_lock
        self._pool: ProcessPoolExecutor | None = None
        self._pid = 0
        self._turn = threading.RLock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._kill()

    def examine(self, files: SeriesFiles) -> SeriesResult:
        try:
            return self._call(examine, files, self.model)
        except AnalysisError as error:
            logger.error("A series is set aside after %d tries: %s.", TRIES, error)
            return set_aside(files, self.model, str(error))

    def conclude(self, assessments: list[dict[str, Any]]) -> dict[str, Any]:
        return self._call(child.conclude, assessments)

    @retry(retry=retry_if_exception_type(BrokenProcessPool), stop=stop_after_attempt(10), reraise=True)
    def start(self) -> None:
        """Start the child unless it is running, and wait until it has loaded the bundle."""
        with self._turn:
            if self._is_running():
                return
            if self._closed:
                raise RuntimeError("The node is stopping.")
            if self._pool:
                logger.warning("The analysis process ended. Starting a new one.")
            self._kill()
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            try:
                with _tuned_environment():
                    starting = self._pool.submit(child.prepare)
                self._pid = starting.result()
                self._pool.submit(child.load, self.bundle, self._settings.device, self._ready_lock).result()
            except BaseException:
                self._kill()
                raise
            # The folder may have been replaced since the last start, and results must name what is running.
            self.model = describe_bundle(self.bundle)

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        retrying = Retrying(retry=retry_if_exception_type(AnalysisError), stop=stop_after_attempt(TRIES), reraise=True)
        return retrying(lambda: self._call_once(function, *arguments))

    def _call_once(self, function: Callable[..., T], *arguments: Any) -> T:
        deadline_seconds = self._settings.limits.analysis_seconds
        with self._turn:
            self.start()
            assert self._pool
            try:
                return self._pool.submit(child.run, function, *arguments).result(deadline_seconds)
            except TimeoutError:
                problem = f"the analysis took over {deadline_seconds:g} s"
            except BrokenProcessPool:
                problem = "the analysis crashed"
            except AnalysisError as error:  # a fresh process also clears a GPU's sticky errors
                problem = str(error)
            self._kill()
            if self._closed:
                raise RuntimeError("The node is stopping.")
            raise AnalysisError(problem)

    def _is_running(self) -> bool:
        return any(process.pid == self._pid for process in multiprocessing.active_children())

    def _kill(self) -> None:
        if self._is_running():
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
        self._pool, self._pid = None, 0
