"""Adds what lets a scrape read only the DAGs that changed, and the counts for airflow-exporter's metrics."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column

from airflow_windsock.store.columns import TABLE_OPTIONS, Digest, Document, Name

revision = "0002"
down_revision = "0001"

schema = sa.MetaData()

sa.Table(
    "windsock_revisions",
    schema,
    Column("dag_id", Name, primary_key=True),
    Column("revision", Digest, nullable=False),
    Column("removed", sa.Boolean),
    **TABLE_OPTIONS,
)

sa.Table(
    "windsock_census",
    schema,
    Column("dag_id", Name, primary_key=True),
    Column("revision", Digest, nullable=False),
    Column("body", Document, nullable=False),
    **TABLE_OPTIONS,
)


def upgrade() -> None:
    # MySQL cannot roll back DDL, so an interrupted upgrade must be safe to run again.
    schema.create_all(op.get_bind(), checkfirst=True)
