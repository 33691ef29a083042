"""Events for tests that read as timelines: `failed(10)` happens ten minutes after START."""

from datetime import datetime, timedelta, timezone

from airflow_windsock.model.events import Event

START = datetime(2026, 3, 2, 9, tzinfo=timezone.utc)  # a Monday


def minutes(count):
    return timedelta(minutes=count)


def at(minute):
    return START + minutes(minute)


def minute_of(moment):
    return round((moment - START) / minutes(1), 2)


def event(state, minute, *, run=None, kind="task", **labels):
    """Each event is in a run of its own, unless `run` names the minute that its run was due."""
    run = minute if run is None else run
    labels = {"dag_id": "etl", "task_id": "load" if kind == "task" else None, "run_id": f"r{run}"} | labels
    return Event(kind=kind, state=state, at=at(minute), run_at=at(run), **labels)


def failed(minute, **labels):
    return event("failed", minute, **labels)


def succeeded(minute, **labels):
    return event("success", minute, **labels)
