"""``pacs-node check``: will a node with these settings work?"""

import socket
from collections.abc import Callable, Iterator
from functools import partial

from monai_bundle.interface import InputError

from .analyze.process import AnalysisProcess
from .console.users import Users
from .database.nodes import running_nodes
from .deliver.attempt import transport
from .errors import PeerError, UserError
from .settings import Destination, Settings
from .spool.layout import Spool
from .upgrade.opening import open_store


def run_checks(settings: Settings) -> Iterator[tuple[str, bool, str]]:
    """Yield each check's name, whether it passed, and what was found or what to fix."""
    checks: dict[str, Callable[[], str]] = {
        "settings": partial(_settings, settings),
        "disk": partial(_disk, settings),
        "database": partial(_database, settings),
        "port": partial(_port, settings, settings.listen_address, settings.port),
        "bundle and device": partial(_bundle, settings),
    }
    if settings.console:
        checks["console"] = partial(_console, settings)
    checks |= {f"destination {d.name}": partial(_echo, settings, d) for d in settings.all_destinations}
    for name, check in checks.items():
        try:
            yield name, True, check()
        except (UserError, InputError, PeerError, OSError) as error:
            yield name, False, str(error)


def _settings(settings: Settings) -> str:
    senders = f"{len(settings.senders)} sender(s)" if settings.senders else "any sender on this machine"
    count = len(settings.all_destinations)
    return f"{senders}; {f'{count} destination(s)' if count else 'no destination, so reports are only kept'}"


def _disk(settings: Settings) -> str:
    spool = Spool(settings.data_dir)
    spool.audit("check")
    free_mb = spool.free_mb()
    if free_mb < settings.limits.min_free_mb:
        raise UserError(f"{spool.root} has {free_mb} MB free, below limits.min_free_mb. Free some, or move data_dir.")
    return f"{spool.root} has {free_mb:,} MB free"


def _port(settings: Settings, host: str, port: int) -> str:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        with open_store(settings).reading() as session:
            if running_nodes(session):
                return f"{host}:{port} is in use, and a node is running on this data directory"
        raise UserError(f"cannot listen on {host}:{port} ({error.strerror}). Choose another port or host.") from None
    return f"{host}:{port} is free"


def _bundle(settings: Settings) -> str:
    with AnalysisProcess(settings) as process:
        process.start()
        return f"{process.bundle.name} {process.bundle.version}: the networks run on {process.device}"


def _console(settings: Settings) -> str:
    assert settings.console
    if not Users(open_store(settings)).names():
        raise UserError("nobody can log in. Add a user with 'pacs-node user NAME'.")
    return _port(settings, str(settings.console.host), settings.console.port)


def _database(settings: Settings) -> str:
    return "SQLite opens" if open_store(settings).is_sqlite else "PostgreSQL answers"


def _echo(settings: Settings, destination: Destination) -> str:
    transport(destination).echo(settings, destination)
    return "it answers"
