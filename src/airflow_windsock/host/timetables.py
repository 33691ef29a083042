"""Asks Airflow's own timetable classes when a DAG's runs are due."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from airflow_windsock.base.time_limit import TimeLimitError, call_within
from airflow_windsock.host.version import airflow_version

CACHED = 20_000  # answers; a DAG needs a few
TIME_LIMIT = 10.0  # seconds, for one answer of a custom timetable

_CUSTOM_CLASS = re.compile(r'"__type": "(?!airflow\.)([^".]+\.[^"]+)"')
_hung: set[str] = set()  # classes


class TimetableRun(NamedTuple):
    """A run's place in its timetable."""

    due_at: datetime
    start: datetime | None  # of its data interval, which is also its logical date
    end: datetime | None
    partition_at: datetime | None = None
    partition_key: str | None = None


# Each function takes a timetable in its serialized form, and raises whatever a faulty one does.


def is_periodic(timetable: str) -> bool:
    return bool(_decode(timetable).periodic)


def is_partitioned(timetable: str) -> bool:
    return bool(getattr(_decode(timetable), "partitioned", False))


def is_airflows_own(timetable: str) -> bool:
    return timetable.startswith(('{"__type": "airflow.', '{"schedule_interval"'))


def waits_for_assets(timetable: str) -> bool:
    name = type(_decode(timetable)).__name__
    return not is_periodic(timetable) and ("Asset" in name or "Dataset" in name)


@lru_cache(maxsize=CACHED)
def next_timetable_run(
    timetable: str, last: TimetableRun | None, earliest: datetime | None, latest: datetime | None
) -> TimetableRun | None:
    """Return the run after `last`, as if the DAG caught up. Otherwise it would move with the clock."""
    base = import_module("airflow.timetables.base")
    restriction = base.TimeRestriction(_pendulum(earliest), _pendulum(latest), catchup=True)
    interval = base.DataInterval(_pendulum(last.start), _pendulum(last.end)) if last and last.end else None
    if airflow_version() >= (3, 2):
        before = last and base.DagRunInfo(
            _pendulum(last.due_at), interval, _pendulum(last.partition_at), last.partition_key
        )
        question = partial(_decode(timetable).next_dagrun_info_v2, last_dagrun_info=before)
    else:
        question = partial(_decode(timetable).next_dagrun_info, last_automated_data_interval=interval)
    info = in_time(timetable, partial(question, restriction=restriction))
    if info is None:
        return None
    start, end = map(_plain, info.data_interval) if info.data_interval else (None, None)
    return TimetableRun(_plain(info.run_after), start, end)


@lru_cache(maxsize=CACHED)
def _decode(timetable: str) -> Any:
    module = "decoders" if airflow_version() >= (3, 2) else "serialized_objects"
    serialization, form = import_module(f"airflow.serialization.{module}"), json.loads(timetable)
    if "schedule_interval" not in form:
        return in_time(timetable, partial(serialization.decode_timetable, form))
    interval = serialization.BaseSerialization.deserialize(form["schedule_interval"])
    zone = serialization.decode_timezone(form["timezone"])
    return import_module("airflow.models.dag").create_timetable(interval, zone)


def in_time(timetable: str, question: Callable[[], Any], limit: float = TIME_LIMIT) -> Any:
    """Call `question`, with a time limit for a custom timetable. A class that hung is not asked again."""
    # A custom class may wait on a network, which would delay every alert.
    classes = set(_CUSTOM_CLASS.findall(timetable))
    if not classes:
        return question()
    if not classes & _hung:
        with suppress(TimeLimitError):
            return call_within(limit, question)
    _hung.update(classes)
    raise TimeoutError(f"it gave no answer within {limit:g} seconds")


def _pendulum(moment: datetime | None) -> Any:
    import pendulum

    return moment and pendulum.instance(moment).in_timezone("UTC")


def _plain(moment: datetime) -> datetime:
    return datetime.fromtimestamp(moment.timestamp(), timezone.utc)
