"""These are the columns that Windsock reads from Airflow's tables. `Schema` picks those that vary."""

from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine import Connection, Dialect

from airflow_windsock.host.db.records import LABEL_COLUMNS
from airflow_windsock.model.dags import DEFAULT_BUNDLE


class AirflowDateTime(sa.types.TypeDecorator[datetime]):
    """A time in UTC, which MySQL and SQLite keep without a zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        value = value.astimezone(timezone.utc)
        return value if dialect.name == "postgresql" else value.replace(tzinfo=None)

    def result_processor(self, dialect: Dialect, coltype: Any) -> Any:
        # A reading on PostgreSQL is in UTC already, and a call for each value would be a tenth of its cost.
        return None if dialect.name == "postgresql" else super().result_processor(dialect, coltype)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(timezone.utc) if value.tzinfo else value.replace(tzinfo=timezone.utc)


def declare(name: str, plain: str, times: str = "", **typed: Any) -> Any:
    """Declare a table. `plain` and `times` list column names, separated by spaces."""
    return sa.table(
        name,
        *(sa.column(column) for column in plain.split()),
        *(sa.column(column, AirflowDateTime()) for column in times.split()),
        *(sa.column(column, type_) for column, type_ in typed.items()),
    )


_TRY = (
    f"dag_id run_id {LABEL_COLUMNS} map_index rendered_map_index try_number state max_tries duration"
    " next_method job_id"
)
_TRY_TIMES = "queued_dttm start_date end_date updated_at"

# These two are as Airflow has them up to 3.3. Queries take their task tables from `Reading.layout`.
task_instance = declare("task_instance", f"{_TRY} id pool_slots", f"{_TRY_TIMES} scheduled_dttm")
task_instance_history = declare("task_instance_history", _TRY, _TRY_TIMES)
task_reschedule = declare("task_reschedule", "ti_id dag_id run_id task_id map_index try_number", "start_date")
dag_run = declare(
    "dag_run",
    "id dag_id run_id run_type state clear_number log_template_id partition_key",
    "queued_at start_date end_date updated_at last_scheduling_decision"
    " execution_date logical_date run_after created_at data_interval_start data_interval_end partition_date",
)
log = declare("log", "id event dag_id run_id task_id map_index try_number owner extra", "dttm")
job = declare("job", "id job_type bundle_names", "start_date end_date latest_heartbeat")
job_team = declare("job_team", "job_id team_name")
trigger = declare(sa.sql.quoted_name("trigger", quote=True), "triggerer_id team_name queue")
log_template = declare("log_template", "id", "created_at")
dag = declare(
    "dag",
    "dag_id owners bundle_name fileloc relative_fileloc max_active_runs max_consecutive_failed_dag_runs",
    "last_parsed_time next_dagrun next_dagrun_create_after",
    is_paused=sa.Boolean,
    is_active=sa.Boolean,
    is_stale=sa.Boolean,
    is_draining=sa.Boolean,
    timetable_asset_gated=sa.Boolean,
    asset_expression=sa.JSON,
)
dag_bundle = declare("dag_bundle", "name", active=sa.Boolean)
dag_bundle_team = declare("dag_bundle_team", "dag_bundle_name team_name")
airflow_team = declare("team", "name")
dag_tag = declare("dag_tag", "dag_id name")
import_error = declare("import_error", "id bundle_name filename", stacktrace=sa.Text)
slot_pool = declare("slot_pool", "pool slots include_deferred")
connection = declare("connection", "password is_encrypted extra is_extra_encrypted")
variable = declare("variable", "key val is_encrypted")
serialized_dag = declare(
    "serialized_dag",
    "dag_id dag_hash",
    "created_at last_updated",
    data=sa.JSON,
    data_compressed=sa.LargeBinary,
)
asset = declare("asset", "id name uri", "created_at")
asset_active = declare("asset_active", "name uri")
asset_event = declare("asset_event", "asset_id", "timestamp")
asset_alias = declare("asset_alias", "id name")
asset_alias_asset = declare("asset_alias_asset", "alias_id asset_id")
asset_dag_run_queue = declare("asset_dag_run_queue", "target_dag_id asset_id asset_event_id", "created_at")
dagrun_asset_event = declare("dagrun_asset_event", "dag_run_id event_id")
dataset = declare("dataset", "id uri", "created_at", is_orphaned=sa.Boolean)
dataset_event = declare("dataset_event", "dataset_id", "timestamp")
task_outlet_asset_reference = declare("task_outlet_asset_reference", "asset_id dag_id task_id")
task_outlet_dataset_reference = declare("task_outlet_dataset_reference", "dataset_id dag_id task_id")
dag_schedule_asset_reference = declare("dag_schedule_asset_reference", "asset_id dag_id")
dag_schedule_dataset_reference = declare("dag_schedule_dataset_reference", "dataset_id dag_id")


class UnsupportedAirflowError(Exception):
    """This release cannot read Airflow's tables. The text is one sentence, with the cause and the fix."""


class Schema:
    """Holds the SQL expressions that depend on which Airflow version made the database."""

    def __init__(self, connection: Connection) -> None:
        def columns(table: str) -> set[str]:
            return set(connection.execute(sa.text(f"SELECT * FROM {table} WHERE 1 = 0")).keys())

        def columns_if_any(table: str) -> set[str]:
            quoted = connection.dialect.identifier_preparer.quote_identifier(table)
            return columns(quoted) if sa.inspect(connection).has_table(table) else set()

        runs, dags = columns("dag_run"), columns("dag")
        self.is_airflow_3 = "run_after" in runs
        self.dates_runs = "created_at" in runs
        self.has_partitions = "partition_date" in runs
        self.logical_date = dag_run.c.logical_date if self.is_airflow_3 else dag_run.c.execution_date
        if self.is_airflow_3:
            self.run_at = sa.func.coalesce(dag_run.c.logical_date, dag_run.c.run_after)
        else:
            self.run_at = dag_run.c.execution_date
        self.dag_is_active = ~dag.c.is_stale if "is_stale" in dags else dag.c.is_active
        self.dag_is_draining = dag.c.is_draining if "is_draining" in dags else sa.false()
        self.dag_takes_runs = sa.and_(~dag.c.is_paused, ~self.dag_is_draining)
        self.dag_is_gated = dag.c.timetable_asset_gated if "timetable_asset_gated" in dags else sa.false()
        self.dag_file = dag.c.relative_fileloc if "relative_fileloc" in dags else dag.c.fileloc
        triggers = columns_if_any("trigger")
        self.trigger_routing = [trigger.c[name] for name in ("team_name", "queue") if name in triggers]
        self.has_teams = "team_name" in columns_if_any("dag_bundle_team")
        self.jobs_say_what_they_serve = "bundle_names" in columns_if_any("job")

    def bundle_of(self, table: Any) -> Any:
        """Select the bundle of a DAG or an import error. A row that Airflow 2 wrote is of the DAGs folder."""
        return sa.func.coalesce(table.c.bundle_name, DEFAULT_BUNDLE) if self.is_airflow_3 else sa.null()

    def team_of(self, bundle: Any) -> Any:
        """Select the team that owns the bundle in this column."""
        owned = dag_bundle_team.c
        team = sa.select(owned.team_name).where(owned.dag_bundle_name == bundle)
        return team.scalar_subquery() if self.has_teams else sa.null()


def same_run(row: Any) -> Any:
    return sa.and_(row.dag_id == dag_run.c.dag_id, row.run_id == dag_run.c.run_id)


def in_each_run(row: Any) -> Any:
    """Select the rows of each run that a query takes from `dag_run`.

    The range adds nothing, but PostgreSQL takes it to be selective. Otherwise, while its statistics say that
    one huge run has most of the rows, it would scan the table for each run.
    """
    return same_run(row) & row.run_id.between(dag_run.c.run_id, dag_run.c.run_id)


def changed(row: Any, after: datetime, until: datetime | None) -> Any:
    """Select the runs or the tries that changed in this period.

    Neither time is enough alone. A mark leaves `end_date` as it is, Airflow 2 can move a run's `updated_at`
    backwards, and an earlier try may keep the one that it had before it ended.
    """
    columns = (row.updated_at, row.end_date)
    return sa.or_(*(column.between(after, until) if until else column >= after for column in columns))
