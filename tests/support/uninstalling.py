"""Follows the manual's steps for removing Windsock's tables."""

import re
from pathlib import Path

import sqlalchemy as sa

MANUAL = Path(__file__).parents[2] / "docs" / "how-to" / "upgrading.md"


def drop_tables_as_documented(db):
    query = re.search(rf"-- {db.dialect.name}\n(.*?);\n", MANUAL.read_text(), re.DOTALL | re.IGNORECASE)[1]
    for (statement,) in db.execute(sa.text(query)).all():
        db.execute(sa.text(statement))
