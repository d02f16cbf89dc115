"""Bringing the database's tables up to date, with Alembic."""

from pathlib import Path

from sqlalchemy import inspect, text

from ..errors import UserError
from .store import Store

REVISIONS = ("0001",)
MIGRATIONS = Path(__file__).with_name("migrations")


def upgrade_schema(store: Store) -> None:
    """Create or upgrade the tables in one transaction. Those of a later release are refused."""
    with store.reading() as session:
        has_tables = inspect(session.connection()).has_table("alembic_version")
        revision = session.scalar(text("SELECT version_num FROM alembic_version")) if has_tables else None
    if revision == REVISIONS[-1]:
        return
    if revision not in (None, *REVISIONS):
        raise UserError(f"The database has revision {revision}, from a later release. Upgrade pacs-node.")
    from alembic import command  # slow to load, and rarely needed
    from alembic.config import Config

    with store.writing("schema") as session:
        config = Config(attributes={"connection": session.connection()})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")
