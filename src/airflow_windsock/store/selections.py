"""Reads the rows of some DAGs, or of all, from a table that has a `dag_id`."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.store.statements import batches


def of_dags(
    db: Connection, table: Any, columns: Sequence[str], dag_ids: Collection[str] | None
) -> Sequence[Any]:
    """Each row has the DAG's id, and then the columns."""
    query = sa.select(table.c.dag_id, *(table.c[name] for name in columns))
    if dag_ids is None:
        return db.execute(query).all()
    return [
        row for batch in batches(dag_ids) for row in db.execute(query.where(table.c.dag_id.in_(batch))).all()
    ]
