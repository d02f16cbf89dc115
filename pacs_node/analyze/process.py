"""The long-lived child process that holds the bundle, so that a bad file can take down nothing else."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

from tenacity import Retrying, retry, retry_if_exception_type, stop_after_attempt

from monai_bundle.interface import (
    SHIPPED,
    SeriesFiles,
    SeriesResult,
    StudyContext,
    StudyResult,
    describe_bundle,
    quarantine,
)

from ..errors import DeviceError
from ..settings import Settings
from . import child
from .child import AnalysisError

logger = logging.getLogger(__name__)
T = TypeVar("T")
TRIES = 3
LOADING_SECONDS = 300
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
    def __init__(self, settings: Settings) -> None:
        self.folder = (settings.bundle or SHIPPED).resolve()
        self.bundle = describe_bundle(self.folder)
        self.device: str | None = None
        """Its name, once the networks have run on it."""
        self._settings = settings
        self._pool: ProcessPoolExecutor | None = None
        self._pid = 0
        self._turn = threading.RLock()
        self._closed = False

    @property
    def is_ready(self) -> bool:
        return self.device is not None and self._is_running()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._kill()

    def examine(self, files: SeriesFiles) -> SeriesResult:
        """A series that the analysis does not survive is quarantined, but only if the networks run without it."""
        try:
            return self._call(child.examine, files)
        except AnalysisError as error:
            self.start()
            logger.error("A series is quarantined after %d tries: %s.", TRIES, error)
            return quarantine(files, self.bundle, str(error))

    def conclude(self, series: Sequence[SeriesResult], context: StudyContext) -> StudyResult:
        return self._call(child.conclude, series, context)

    @retry(retry=retry_if_exception_type(BrokenProcessPool), stop=stop_after_attempt(10), reraise=True)
    def start(self) -> None:
        """Start the child unless it is running, and wait until it has loaded the bundle and run its networks."""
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
                loading = self._pool.submit(child.load, self.folder, self._settings.device)
                self.device = loading.result(max(LOADING_SECONDS, self._settings.limits.analysis_seconds))
            except TimeoutError:
                self._kill()
                raise DeviceError("The networks did not start on the device in time.") from None
            except BaseException:
                self._kill()
                raise
            # The folder may have been replaced since the last start, and results must name what is running.
            self.bundle = describe_bundle(self.folder)

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        retrying = Retrying(retry=retry_if_exception_type(AnalysisError), stop=stop_after_attempt(TRIES), reraise=True)
        return retrying(lambda: self._call_once(function, *arguments))

    def _call_once(self, function: Callable[..., T], *arguments: Any) -> T:
        deadline_seconds = self._settings.limits.analysis_seconds
        with self._turn:
            self.start()
            assert self._pool
            try:
                return self._pool.submit(function, *arguments).result(deadline_seconds)
            except TimeoutError:
                problem = f"the analysis took over {deadline_seconds:g} s"
            except BrokenProcessPool:
                problem = "the analysis crashed"
            except DeviceError:
                self._kill()  # a fresh process clears a GPU's sticky errors
                raise
            except AnalysisError as error:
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
        self._pool, self._pid, self.device = None, 0, None
