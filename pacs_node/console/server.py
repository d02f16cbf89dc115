"""Serving the console. Connections are handled asynchronously, so a silent one holds up no other."""

import asyncio
import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hypercorn.asyncio import serve
from hypercorn.config import Config

from ..database.store import Store
from ..errors import UserError
from .app import create_app

logger = logging.getLogger(__name__)
DEADLINE_SECONDS = 10


@contextmanager
def serving_console(store: Store) -> Iterator[None]:
    """Serve the console in a thread, for as long as the block runs."""
    console = store.settings.console
    assert console
    config = Config()
    config.errorlog, config.include_server_header, config.graceful_timeout = None, False, 2
    config.ssl_handshake_timeout = config.read_timeout = DEADLINE_SECONDS
    config.wsgi_max_body_size, config.alpn_protocols = 65_536, ["http/1.1"]
    if console.certificate:
        config.certfile, config.keyfile = str(console.certificate), str(console.key)
    try:
        config.create_ssl_context()
        family = socket.AF_INET6 if console.host.version == 6 else socket.AF_INET
        config.bind = [f"fd://{socket.create_server((str(console.host), console.port), family=family).detach()}"]
    except ssl.SSLError:
        raise UserError("The console's certificate and key must be PEM files that belong together.") from None
    except OSError:
        raise UserError(
            f"The console cannot listen on {console.host}:{console.port}. Set another console.port."
        ) from None
    stop, app = threading.Event(), create_app(store)

    async def until_stopped() -> None:
        while not stop.is_set():  # a thread that waited for the event would keep the process from exiting
            await asyncio.sleep(0.1)

    server = threading.Thread(
        target=lambda: asyncio.run(serve(app, config, shutdown_trigger=until_stopped, mode="wsgi")), daemon=True
    )
    server.start()
    scheme = "https" if console.certificate else "http"
    logger.info("The console is at %s://%s:%d/.", scheme, console.host, console.port)
    try:
        yield
    finally:
        stop.set()
        server.join(DEADLINE_SECONDS)
