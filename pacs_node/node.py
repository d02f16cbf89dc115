"""Putting the parts together into a running process."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from monai_bundle.interface import SHIPPED, describe_bundle

from .database.nodes import Presence
from .database.store import Store
from .errors import DatabaseError
from .receive.listener import Listener
from .settings import Settings
from .spool.layout import FORMAT
from .upgrade.opening import connect, prepare

logger = logging.getLogger(__name__)


@contextmanager
def running(settings: Settings, receive: bool = True, work: bool = True) -> Iterator[Store]:
    """Start the node. The port opens before the bundle is loaded, as that takes seconds, and it closes first."""
    bundle = describe_bundle(settings.bundle or SHIPPED) if work else None
    store = connect(settings)
    spool, presence = store.spool, Presence(store, bundle)
    try:
        prepare(store)
        presence.beat()
    except DatabaseError as error:
        if work or spool.format != FORMAT:
            raise
        logger.warning("%s Images are received all the same.", error)
    with presence, ExitStack() as behind, ExitStack() as ports:
        if receive:
            ports.enter_context(Listener(settings, spool))
            tls = " with TLS" if settings.tls.listen else ""
            logger.info("Listening as %s on %s:%d%s.", settings.aet, settings.listen_address, settings.port, tls)
        if receive and settings.console:
            from .console.server import serving_console

            ports.enter_context(serving_console(store))
        if work:
            from .jobs.worker import Worker

            process = behind.enter_context(Worker(store, presence)).process
            if process.is_ready:
                logger.info(
                    "Ready to analyze with %s %s on %s. The data directory is %s.",
                    *(process.bundle.name, process.bundle.version, process.device, spool.root),
                )
            if not settings.all_destinations:
                logger.info("No destination is set, so reports are kept in %s.", spool.reports)
        yield store


def serve(settings: Settings, receive: bool = True, work: bool = True) -> None:
    """Run until SIGTERM or Ctrl-C, then let the work in hand finish."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with running(settings, receive, work):
        while not stop.wait(1):  # a signal that reaches another thread is handled only when this one wakes
            pass
        logger.info("Stopping once the work in hand is done.")
