"""Mistakes in what a user gave and faults of the device, as against faults of this code."""

import sys
from types import TracebackType


class InputError(ValueError):
    """The message says what is wrong, where, and what to do."""


class DeviceError(RuntimeError):
    """A network could not run. Its inputs have a fixed size, so that is never the fault of a study."""


def show_plainly() -> None:
    """End the bundle's command line with such a message alone. MONAI would bury it in several tracebacks."""

    def show(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        cause: BaseException | None = error
        while cause and not isinstance(cause, InputError | DeviceError):
            cause = cause.__cause__
        if cause:
            print(f"Error: {cause}", file=sys.stderr)
        else:
            sys.__excepthook__(kind, error, traceback)

    sys.excepthook = show
