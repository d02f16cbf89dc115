"""``pacs-node check``: will a node with these settings work?"""

import shutil
import socket
from collections.abc import Callable, Iterator
from functools import partial

from .analyze.process import AnalysisProcess
from .console.users import Users
from .deliver.attempt import transport
from .deliver.dimse import PeerError
from .errors import UserError
from .settings import Destination, Settings
from .spool.layout import Spool


def run_checks(settings: Settings) -> Iterator[tuple[str, bool, str]]:
    """Yield each check's name, whether it passed, and what was found or what to fix."""
    checks: dict[str, Callable[[], str]] = {
        "settings": partial(_settings, settings),
        "disk": partial(_disk, settings),
        "port": partial(_port, settings, settings.listen_address, settings.port),
        "bundle and device": partial(_bundle, settings),
    }
    if settings.console:
        checks["console"] = partial(_console, settings)
    if settings.database_url:
        checks["database"] = partial(_database, settings.database_url.get_secret_value())
    checks |= {f"destination {d.name}": partial(_echo, settings, d) for d in settings.all_destinations}
    for name, check in checks.items():
        try:
            yield name, True, check()
        except (UserError, PeerError, OSError) as error:
            yield name, False, str(error)


def _settings(settings: Settings) -> str:
    senders = f"{len(settings.senders)} sender(s)" if settings.senders else "any sender on this machine"
    count = len(settings.all_destinations)
    return f"{senders}; {f'{count} destination(s)' if count else 'no destination, so reports are only kept'}"


def _disk(settings: Settings) -> str:
    spool = Spool(settings.data_dir)
    spool.audit("check")
    free_mb = shutil.disk_usage(spool.root).free >> 20
    if free_mb < settings.limits.min_free_mb:
        raise UserError(f"{spool.root} has {free_mb} MB free, below limits.min_free_mb. Free some, or move data_dir.")
    return f"{spool.root} has {free_mb:,} MB free"


def _port(settings: Settings, host: str, port: int) -> str:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        spool = Spool(settings.data_dir)
        if any(spool.is_alive(path.name) for path in spool.processes.iterdir()):
            return f"{host}:{port} is in use, and a node is running on this data directory"
        raise UserError(f"cannot listen on {host}:{port} ({error.strerror}). Choose another port or host.") from None
    return f"{host}:{port} is free"


def _bundle(settings: Settings) -> str:
    with AnalysisProcess(settings) as analysis:
        analysis.start()
        return f"{analysis.model.name} {analysis.model.version} loads on device '{settings.device}'"


def _console(settings: Settings) -> str:
    assert settings.console
    if not Users(Spool(settings.data_dir)).read():
        raise UserError("nobody can log in. Add a user with 'pacs-node user NAME'.")
    return _port(settings, str(settings.console.host), settings.console.port)


def _database(url: str) -> str:
    import psycopg

    try:
        psycopg.connect(url, connect_timeout=10).close()
    except psycopg.Error:
        raise UserError("cannot connect. Check database_url, and that the database exists.") from None
    return "PostgreSQL answers"


def _echo(settings: Settings, destination: Destination) -> str:
    transport(destination).echo(settings, destination)
    return "it answers"
