"""This is the interface that each layout of Airflow's task tables implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.host.db.placeholders import unless_placeholder
from airflow_windsock.host.db.records import LABEL_COLUMNS, LogEntry, TryReport, TryRow
from airflow_windsock.host.db.tables import Schema

# The columns that Windsock reads in every layout.
COMMON = {
    "task_instance": f"dag_id run_id {LABEL_COLUMNS} try_number state max_tries duration pool_slots"
    " next_method rendered_map_index queued_dttm start_date end_date updated_at",
    "log": "event dttm dag_id run_id task_id map_index try_number owner extra",
    "dag_run": "id dag_id run_id run_type state clear_number log_template_id queued_at start_date end_date"
    " updated_at last_scheduling_decision",
}


class TryTable(NamedTuple):
    """A table that holds tries."""

    table: Any  # to filter on its ids, state and times
    columns: Sequence[Any]  # the fields of a `TryRow` that follow `run`


class Place(NamedTuple):
    """Expressions for where a task instance is in its task. All but the first are NULL outside a loop."""

    map_index: Any
    iteration_number: Any = sa.null()
    region_id: Any = sa.null()
    region_index: Any = sa.null()


class Layout(ABC):
    """How a range of Airflow's versions stores tries, and what their rows mean."""

    versions: ClassVar[tuple[str, ...]]  # the first and the last
    needs: ClassVar[Sequence[tuple[str, str]]]  # tables, and their columns, by which it is recognised

    task_instance: Any
    is_current: Any  # selects from `task_instance` the one try that stands for each task instance
    place: Place  # of a row of `task_instance`
    first_poked_at: Any  # of a row of `task_instance`; see `pokes`
    try_tables: Sequence[TryTable]

    def __init__(self, dialect: str, columns: "Columns") -> None:
        self.dialect = dialect

    @abstractmethod
    def entries(self, schema: Schema) -> Any:
        """Return a query on the `log` table for the fields of a `LogEntry`."""

    @abstractmethod
    def reports(
        self, rows: Sequence[TryRow], entries: Sequence[LogEntry], clears: Sequence[datetime]
    ) -> Iterable[TryReport]:
        """Report how each try of one task instance ended, from its log entries and the times of clears."""

    @abstractmethod
    def load(self, session: Any, attempt: int, index: int, region_id: str | None, **task: str) -> Any:
        """Return one try as Airflow's own object, for its log reader. None if there is no such try."""


def try_columns(table: Any, place: Place, current: Any, **special: Any) -> list[Any]:
    """Return the columns of a `TryTable`. `special` gives those that are not simply the table's own."""
    row = table.c
    fields = {
        **{label: row[label] for label in LABEL_COLUMNS.split()},
        "number": sa.func.coalesce(row.try_number, sa.literal_column("0")),
        "state": row.state,
        "max_tries": row.max_tries,
        "queued_at": unless_placeholder(row.queued_dttm),
        "started_at": unless_placeholder(row.start_date),
        "ended_at": unless_placeholder(row.end_date),
        "updated_at": row.updated_at,
        "duration": row.duration,
        "resumes_at": row.next_method,
        "current": current,
        "map_name": row.rendered_map_index,
        "replaced_at": sa.null(),
        "id": sa.null(),
        **place._asdict(),
        **special,
    }
    return [fields[name].label(name) for name in TryRow._fields[1:]]


class Columns:
    """The columns that a database really has, each table looked up once."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._found: dict[str, set[str]] = {}

    def lacking(self, needs: Iterable[tuple[str, str]]) -> list[str]:
        """Return what the database lacks, in words such as "column log.dttm"."""
        lacking = []
        for table, names in needs:
            if present := self._of(table):
                lacking += [f"column {table}.{name}" for name in names.split() if name not in present]
            else:
                lacking.append(f"table {table}")
        return lacking

    def _of(self, table: str) -> set[str]:
        if table not in self._found:
            self._found[table] = set()
            if sa.inspect(self._connection).has_table(table):  # a failed query would end the transaction
                nothing = self._connection.execute(sa.text(f"SELECT * FROM {table} WHERE 1 = 0"))
                self._found[table] = set(nothing.keys())
        return self._found[table]
