"""Records the SQL that this process sends, so that a test can count it."""

from contextlib import contextmanager

import sqlalchemy as sa


@contextmanager
def recorded():
    """Gives a list that fills with each statement and its parameters."""
    sent = []

    def record(connection, cursor, statement, parameters, context, many):
        sent.append((statement, parameters))

    sa.event.listen(sa.engine.Engine, "before_cursor_execute", record)
    try:
        yield sent
    finally:
        sa.event.remove(sa.engine.Engine, "before_cursor_execute", record)
