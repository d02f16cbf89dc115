"""Logging that cannot leak patient data."""

import logging
import threading
import traceback
import warnings
from typing import Any

from cachetools import TTLCache, cached

SILENCED = ("pydicom", "pynetdicom", "highdicom", "nibabel", "aiohttp", "asyncio", "dbos")
"""These quote values from data sets, or exceptions that may."""


class PrivateFormatter(logging.Formatter):
    """Shows where an exception arose and its type, but not its message, which may quote a header."""

    def formatException(self, ei: Any) -> str:
        return "".join(traceback.format_tb(ei[2])) + describe(ei[1])


def describe(error: BaseException) -> str:
    """An error's type, and the system's or SQLite's own name for its cause."""
    cause = getattr(error, "strerror", None) or getattr(getattr(error, "orig", None), "sqlite_errorname", None)
    return f"{type(error).__name__}: {cause}" if cause else type(error).__name__


@cached(TTLCache(256, ttl=60), lock=threading.Lock())
def warn_once_a_minute(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)


def configure_logging(level: int = logging.INFO) -> None:
    """Log to standard error, and silence the libraries that might quote a header."""
    handler = logging.StreamHandler()
    handler.setFormatter(PrivateFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("pacs_node").setLevel(level)
    for name in SILENCED:
        logging.getLogger(name).addHandler(logging.NullHandler())
        logging.getLogger(name).propagate = False
    warnings.simplefilter("ignore")
