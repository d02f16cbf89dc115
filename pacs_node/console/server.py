"""Serving the console."""

import logging
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cheroot.ssl.builtin import BuiltinSSLAdapter
from cheroot.wsgi import Server

from ..errors import UserError
from ..settings import Settings
from ..spool.layout import Spool
from .app import create_app

logger = logging.getLogger(__name__)


class QuietServer(Server):
    max_request_header_size = 65_536

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """cheroot would print each dropped connection, with a traceback."""
        logger.debug("%s", msg)


@contextmanager
def serving_console(settings: Settings, spool: Spool) -> Iterator[None]:
    console = settings.console
    assert console
    server = QuietServer(
        (str(console.host), console.port), create_app(settings, spool), numthreads=4, shutdown_timeout=2
    )
    try:
        if console.certificate:
            server.ssl_adapter = BuiltinSSLAdapter(str(console.certificate), str(console.key))
        server.prepare()
    except ssl.SSLError:
        raise UserError("The console's certificate and key must be PEM files that belong together.") from None
    except OSError:
        raise UserError(
            f"The console cannot listen on {console.host}:{console.port}. Set another console.port."
        ) from None
    threading.Thread(target=server.serve, daemon=True).start()
    logger.info(
        "The console is at %s://%s:%d/.", "https" if console.certificate else "http", console.host, console.port
    )
    try:
        yield
    finally:
        server.stop()
