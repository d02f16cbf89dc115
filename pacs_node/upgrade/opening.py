"""Opening a data directory with its database."""

import logging
import secrets

from sqlalchemy import func, insert, select
from sqlalchemy.exc import SQLAlchemyError

from ..database.engine import SQLITE_FILE, postgresql_engine, postgresql_url, sqlite_engine
from ..database.nodes import running_nodes
from ..database.schema import upgrade_schema
from ..database.store import Store
from ..database.tables import Identity, Table
from ..errors import DatabaseError, UserError
from ..logs import describe
from ..settings import Settings
from ..spool.layout import Spool
from . import format_1

logger = logging.getLogger(__name__)
MOVED_ROWS = 1000


def connect(settings: Settings, create: bool = True) -> Store:
    """A store whose database has not been reached yet."""
    url = postgresql_url(settings)
    spool = Spool(settings.data_dir, create)
    format_1.refuse_running_node(spool)
    if not url and (spool.root / "database").exists() and not (spool.root / SQLITE_FILE).exists():
        raise _other_database(spool)
    return Store(settings, spool, postgresql_engine(url) if url else sqlite_engine(spool.root / SQLITE_FILE))


def open_store(settings: Settings, create: bool = True) -> Store:
    """A store that is ready for use. What an earlier release stored is migrated first."""
    return prepare(connect(settings, create))


def prepare(store: Store) -> Store:
    """Make or migrate the tables, and check that the database is the data directory's own."""
    try:
        upgrade_schema(store)
        if not store.is_sqlite and (store.spool.root / SQLITE_FILE).exists():
            _move_from_sqlite(store)
        _pair(store)
        format_1.migrate(store)
    except SQLAlchemyError as error:
        fix = (
            f"Check the disk, or restore {store.spool.root} from a backup"
            if store.is_sqlite
            else "Check database_url, that the database exists, and that off this machine it offers TLS"
        )
        raise DatabaseError(f"Cannot open the database ({describe(error)}). {fix}.") from None
    return store


def _pair(store: Store) -> None:
    """With another database, the node would report its studies a second time and forget the others."""
    note = store.spool.root / "database"
    with store.reading() as session:
        if note.exists() and session.scalar(select(Identity.id)) == note.read_text().strip():
            return
    with store.writing("schema") as session:
        identity = session.scalar(select(Identity))
        if note.exists() and (identity is None or identity.id != note.read_text().strip()):
            raise _other_database(store.spool)
        if identity is None:
            session.add(identity := Identity(id=secrets.token_hex(8), secret=secrets.token_hex(32)))
    store.spool.write(note, f"{identity.id}\n".encode())


def _other_database(spool: Spool) -> UserError:
    return UserError(
        f"{spool.root} belongs with another database. Set database_url as it was, or restore the database. "
        f"To go on without its records, delete {spool.root / 'database'}."
    )


def _move_from_sqlite(store: Store) -> None:
    """When ``database_url`` is set for a node that had none, copy every row, and then delete the file."""
    path = store.spool.root / SQLITE_FILE
    with store.writing("schema") as target:
        if not path.exists():  # another process has done it
            return
        source = Store(store.settings, store.spool, sqlite_engine(path))
        upgrade_schema(source)
        with source.reading() as session:
            if running_nodes(session):
                raise UserError("A node uses this data directory with other settings: database_url. Stop it first.")
            ours, theirs = session.scalar(select(Identity.id)), target.scalar(select(Identity.id))
            if ours and theirs not in (None, ours):
                raise _other_database(store.spool)
            for table in Table.metadata.sorted_tables if theirs is None else ():
                for rows in session.execute(select(table)).mappings().partitions(MOVED_ROWS):
                    target.execute(insert(table), [dict(row) for row in rows])
                if (column := table.autoincrement_column) is not None:
                    sequence = func.pg_get_serial_sequence(table.name, column.name)
                    target.execute(select(func.setval(sequence, func.coalesce(func.max(column), 0) + 1)))
        source.engine.dispose()
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    logger.info("The records have moved from %s to PostgreSQL.", path)
