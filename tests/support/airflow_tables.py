"""Airflow's tables without Airflow, for a test of a query that needs a database server."""

import re

import sqlalchemy as sa

from airflow_windsock.host.db import tables

NUMBERS = re.compile(r"id|asset_id|job_id|ti_id|.*_number|map_index|max_.*")


def create_tables(db):
    """Creates Airflow 3's tables with the columns that Windsock declares."""
    schema = sa.MetaData()
    for table in vars(tables).values():
        if isinstance(table, sa.sql.expression.TableClause):
            sa.Table(table.name, schema, *(sa.Column(each.name, type_of(each)) for each in table.c))
    schema.create_all(db)


def type_of(column):
    if not isinstance(column.type, sa.types.NullType):
        return column.type
    return sa.Integer if NUMBERS.fullmatch(column.name) else sa.String(100)
