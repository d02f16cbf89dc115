"""Connecting to SQLite or PostgreSQL."""

import os
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from ..errors import UserError
from ..settings import Settings

SQLITE_FILE = "node.sqlite"
LOCK_WAIT_SECONDS = 60
SQLITE_PRAGMAS = ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON")
DEADLINES = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
"""For libpq, so that a server which has gone silent holds up nothing for long."""
STRICT_TLS_MODES = ("require", "verify-ca", "verify-full")


def postgresql_url(settings: Settings) -> URL | None:
    """The configured URL, with deadlines, and with TLS required off this machine. None for SQLite."""
    if not settings.database_url:
        return None
    try:
        url = make_url(settings.database_url.get_secret_value()).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise UserError("database_url is not of the form postgresql://USER:PASSWORD@HOST/DATABASE.") from None
    query = DEADLINES | dict(url.query)
    mode = query.get("sslmode") or os.environ.get("PGSSLMODE")
    if not _is_on_this_machine(url) and mode not in STRICT_TLS_MODES:
        if mode == "disable":
            raise UserError(
                "The database holds patient data, so off this machine it needs TLS. Remove sslmode=disable."
            )
        query["sslmode"] = "require"
    return url.set(query=query)


def _is_on_this_machine(url: URL) -> bool:
    query = url.normalized_query
    stated = [*filter(None, [url.host]), *query.get("host", ()), *query.get("hostaddr", ())]
    hosts = stated or [os.environ.get(name, "") for name in ("PGHOST", "PGHOSTADDR")]
    is_indirect = "service" in query or "PGSERVICE" in os.environ
    return not is_indirect and all(_is_loopback(host) for listed in hosts for host in listed.split(","))


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host in ("", "localhost") or host.startswith("/")


def postgresql_engine(url: URL) -> Engine:
    return create_engine(url, pool_pre_ping=True, hide_parameters=True)


def sqlite_engine(path: Path) -> Engine:
    """A connection with the execution option ``writing`` takes the write lock as it begins."""
    if not path.exists():  # closing any descriptor of an open database would free this process's locks on it
        path.touch(mode=0o600)
    options = {"timeout": LOCK_WAIT_SECONDS, "isolation_level": None}
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args=options, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writing") else "BEGIN")

    return engine
