"""Putting the parts together into a running process."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .analyze.bundle import SHIPPED, describe_bundle
from .receive.listener import Listener
from .settings import Settings
from .spool.layout import Spool

logger = logging.getLogger(__name__)


@contextmanager
def running(settings: Settings, receive: bool = True, work: bool = True) -> Iterator[Spool]:
    """Start the node. The port opens first, as loading the bundle takes seconds, and it closes first."""
    if work:
        describe_bundle(settings.bundle or SHIPPED)
    spool = Spool(settings.data_dir)
    with spool.present(), ExitStack() as behind, ExitStack() as ports:
        if receive:
            ports.enter_context(Listener(settings, spool))
            tls = " with TLS" if settings.tls.listen else ""
            logger.info("Listening as %s on %s:%d%s.", settings.aet, settings.listen_address, settings.port, tls)
        if receive and settings.console:
            from .console.server import serving_console

            ports.enter_context(serving_console(settings, spool))
        if work:
            from .jobs.worker import Worker

            model = behind.enter_context(Worker(settings, spool)).analysis.model
            logger.info("Ready to analyze with %s %s. The data directory is %s.", model.name, model.version, spool.root)
            if not settings.all_destinations:
                logger.info("No destination is set, so reports are kept in %s.", spool.reports)
        yield spool


def serve(settings: Settings, receive: bool = True, work: bool = True) -> None:
    """Run until SIGTERM or Ctrl-C, then let the work in hand finish."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with running(settings, receive, work):
        stop.wait()
        logger.info("Stopping once the work in hand is done.")
