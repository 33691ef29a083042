"""These queries find the runs that were open during a past period, for backtests."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from airflow_windsock.host.db.live_state import RECENT_RUNS
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.runs import ENDED
from airflow_windsock.host.db.tables import dag_run

_run = dag_run.c


def ids(reading: Reading, since: datetime, until: datetime, *, for_medians: bool) -> Sequence[int]:
    """Return their ids by `run_at`. `for_medians` adds each DAG's last successes before the period."""
    wanted = sa.or_(_run.state.not_in(ENDED), _run.end_date >= since)
    if for_medians:
        place = sa.func.row_number().over(partition_by=_run.dag_id, order_by=_run.id.desc()).label("place")
        earlier = sa.select(_run.id, place).where(_run.state == "success", _run.end_date < since).subquery()
        wanted |= _run.id.in_(sa.select(earlier.c.id).where(earlier.c.place <= RECENT_RUNS))
    run_at = reading.schema.run_at
    return reading.values(sa.select(_run.id).where(wanted, run_at <= until).order_by(run_at, _run.id))


def first_made(reading: Reading) -> dict[str, datetime]:
    """Return when each DAG's oldest run was queued."""
    query = sa.select(_run.dag_id, sa.func.min(_run.queued_at)).where(_run.queued_at.is_not(None))
    return dict(reading.rows(query.group_by(_run.dag_id)))
