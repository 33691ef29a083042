"""The earlier import path of `airflow_windsock.model.events`, kept for channel plugins."""

from airflow_windsock.model.events import (
    DAG_LABELS,
    FAILURE_LABELS,
    LABELS,
    Cause,
    Context,
    Event,
    EventKind,
    Identity,
    Kind,
    Label,
    State,
)

__all__ = [
    "DAG_LABELS",
    "FAILURE_LABELS",
    "LABELS",
    "Cause",
    "Context",
    "Event",
    "EventKind",
    "Identity",
    "Kind",
    "Label",
    "State",
]
