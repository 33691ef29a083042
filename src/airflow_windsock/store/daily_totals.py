"""Stores each DAG's totals by day, and from which day on they have to be computed again."""

from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime
from typing import Any, NamedTuple
from uuid import uuid4

import sqlalchemy as sa
from sqlalchemy.engine import Connection

from airflow_windsock.model.totals import Totals, day_of
from airflow_windsock.store.queries.filters import of_dags
from airflow_windsock.store.statements import BATCH, insert, upsert
from airflow_windsock.store.tables import daily_totals, totalled_dags

_dag, _totals = totalled_dags.c, daily_totals.c


class StaleDags(NamedTuple):
    """Some DAGs whose totals are out of date from the same day on."""

    since: date
    revisions: dict[str, str]  # by DAG


def mark_stale(db: Connection, changes: Iterable[tuple[str, datetime]]) -> None:
    """Notes that something of these DAGs changed at these times."""
    days = {dag_id: day_of(at) for dag_id, at in sorted(changes, reverse=True)}
    for dag_id, day in of_dags(db, totalled_dags, ["stale_since"], days):
        days[dag_id] = min(day or date.max, days[dag_id])
    revision = uuid4().hex
    rows = [{"dag_id": dag_id, "stale_since": day, "revision": revision} for dag_id, day in days.items()]
    upsert(db, totalled_dags, rows)


def stale(db: Connection, today: date, most_days: int) -> StaleDags | None:
    """Returns the DAGs that are least out of date, with about `most_days` to compute among them."""
    since = db.scalar(sa.select(sa.func.max(_dag.stale_since)))
    if since is None:
        return None
    most = min(most_days // (abs(today - since).days + 1) + 1, BATCH)
    query = sa.select(_dag.dag_id, _dag.revision).where(_dag.stale_since == since).limit(most)
    return StaleDags(since, {row.dag_id: row.revision for row in db.execute(query)})


def count_stale(db: Connection, before_day: date) -> int:
    return db.scalar(sa.select(sa.func.count()).where(_dag.stale_since < before_day)) or 0


def replace(db: Connection, dags: StaleDags, computed: Mapping[str, list[tuple[date, Totals]]]) -> None:
    """Stores the totals of the stale days. A DAG that has changed again meanwhile stays stale."""
    revisions = of_dags(db, totalled_dags, ["revision"], dags.revisions)
    dag_ids = [dag_id for dag_id, revision in revisions if revision == dags.revisions[dag_id]]
    db.execute(daily_totals.delete().where(_totals.dag_id.in_(dag_ids), _totals.day >= dags.since))
    rows = (
        {"dag_id": dag_id, "day": day, **totals._asdict()}
        for dag_id in dag_ids
        for day, totals in computed[dag_id]
    )
    insert(db, daily_totals, rows)
    done = {"stale_since": None, "revision": uuid4().hex}
    db.execute(totalled_dags.update().where(_dag.dag_id.in_(dag_ids)).values(done))


def before(
    db: Connection,
    days: list[date],
    dag_ids: Collection[str] | None = None,
    *,
    through: str = "failing_since",
) -> list[dict[str, Totals]]:
    """Returns for each of the days every DAG's totals until it began. One statement keeps them consistent.

    The fields after `through` are not read, and keep their defaults.
    """
    fields = Totals._fields[: Totals._fields.index(through) + 1]
    queries = [_before(place, day, dag_ids, fields) for place, day in enumerate(days)]
    found: list[dict[str, Totals]] = [{} for _ in days]
    for place, dag_id, *values in db.execute(sa.union_all(*queries)).all():
        found[place][dag_id] = Totals(*values)
    return found


def _before(place: int, day: date, dag_ids: Collection[str] | None, fields: Iterable[str]) -> Any:
    earlier = daily_totals.alias("earlier").c
    last_day = sa.select(sa.func.max(earlier.day)).where(earlier.dag_id == _dag.dag_id, earlier.day < day)
    # The limit keeps planners from merging this into the join, where they may read every day of every DAG.
    last = (
        sa.select(_dag.dag_id, last_day.scalar_subquery().label("day"))
        .where(sa.true() if dag_ids is None else _dag.dag_id.in_(dag_ids))
        .limit(2**31 - 1)
        .subquery()
    )
    columns = (sa.literal_column(str(place)), _totals.dag_id, *(_totals[name] for name in fields))
    same = (_totals.dag_id == last.c.dag_id) & (_totals.day == last.c.day)
    return sa.select(*columns).join_from(last, daily_totals, same)
