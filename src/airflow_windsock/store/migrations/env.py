"""Alembic's entry point. The caller holds the connection and the lock."""

from alembic import context

from airflow_windsock.store.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
