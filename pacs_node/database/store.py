"""A node's settings, files and database together, and the transactions on them."""

import hmac
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import Engine, func, select, text, update
from sqlalchemy.orm import Session

from ..errors import UserError
from ..settings import Settings
from ..spool.entries import STUDY_KEY, study_key
from ..spool.layout import Spool
from .engine import LOCK_WAIT_SECONDS
from .tables import Identity, Study


class Store:
    def __init__(self, settings: Settings, spool: Spool, engine: Engine) -> None:
        self.settings, self.spool, self.engine = settings, spool, engine
        self.is_sqlite = engine.dialect.name == "sqlite"
        self._writer = engine.execution_options(writing=True)

    def reading(self) -> Session:
        """A session for a ``with`` block that changes nothing."""
        return Session(self.engine)

    @contextmanager
    def writing(self, subject: str) -> Iterator[Session]:
        """A transaction beside which no other runs on the same subject: a study's key, or any other name.

        A study's files, too, change only within one. The receiver alone adds files without.
        """
        with Session(self._writer, expire_on_commit=False) as session, session.begin():
            if not self.is_sqlite:
                session.execute(text(f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'"))
                session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(subject.encode()))))
            yield session

    def find(self, study: str) -> str:
        """The key of a study that a user named by its key or its Study Instance UID."""
        key = study if STUDY_KEY.fullmatch(study) else study_key(study.strip())
        with self.reading() as session:
            is_known = session.scalar(select(Study.key).where(Study.key == key))
        if not is_known and not any((folder / key).exists() for folder in (self.spool.inbox, self.spool.images)):
            raise UserError(f"There is no study '{study}'. Give its Study Instance UID, or its key from 'status'.")
        return key

    def mark_damaged(self, key: str) -> None:
        """Have the health check fail until the study is analyzed again or erased."""
        with self.writing(key) as session:
            session.execute(update(Study).where(Study.key == key).values(damaged=True))

    def scrub(self) -> None:
        """Take what was deleted out of SQLite's write-ahead log too."""
        if self.is_sqlite:
            with closing(self.engine.raw_connection()) as connection:
                connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")


def keyed_hash(session: Session, key: str) -> str:
    """What stands for an erased study. Without the database's secret, it cannot be matched to a UID."""
    secret = session.scalars(select(Identity.secret)).one()
    return hmac.digest(secret.encode(), key.encode(), "sha256").hex()
