"""Logging that cannot leak patient data."""

import logging
import traceback
import warnings
from typing import Any

SILENCED = ("pydicom", "pynetdicom", "highdicom", "dicomweb_client", "urllib3", "dbos")
"""These quote values from data sets, or exceptions that may."""


class PrivateFormatter(logging.Formatter):
    """Shows where an exception arose and its type, but not its message, which may quote a header."""

    def formatException(self, ei: Any) -> str:
        return "".join(traceback.format_tb(ei[2])) + describe(ei[1])


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error.strerror}" if isinstance(error, OSError) else type(error).__name__


def configure_logging(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(PrivateFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("pacs_node").setLevel(level)
    for name in SILENCED:
        logging.getLogger(name).addHandler(logging.NullHandler())
        logging.getLogger(name).propagate = False
    warnings.simplefilter("ignore")
