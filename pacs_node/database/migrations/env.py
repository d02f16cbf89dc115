"""Alembic runs this within the transaction that ``upgrade_schema`` has begun."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
