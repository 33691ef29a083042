"""The snapshot: what a hook saw. It is a hint until the reconciler finds it in Airflow's tables.

A failing task imports this and waits for it, so `events`, which is slow to import, is left to the reader.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Any, TypeGuard, get_args

if TYPE_CHECKING:
    from airflow_windsock.model.events import Cause, Kind

MAX_NAME = 250  # Airflow's own limit on an id
MAX_ERROR = 4000
MAX_RECEIVERS = 50
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")  # PostgreSQL refuses NUL, and UTF-8 a lone surrogate

# The JSON key of each field, under the rules of `store.keys`, which a failing task does not import.
KEYS = {
    "kind": "kind",
    "dag_id": "dag_id",
    "run_id": "run_id",
    "at": "at",
    "task_id": "task_id",
    "map_index": "map_index",
    "attempt": "attempt",
    "error": "error",
    "error_type": "error_type",
    "cause": "cause",
    "fingerprint": "fingerprint",
    "notify": "notify",
    "region_id": "region_id",
    "region_index": "region_index",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    kind: "Kind"
    dag_id: str
    run_id: str
    at: datetime
    task_id: str | None = None
    map_index: int = -1
    attempt: int = 1  # a task's try number; a run's clear number plus one
    error: str | None = None  # masked and cut to size
    error_type: str | None = None
    cause: "Cause | None" = None
    fingerprint: str | None = None  # of a text that is no longer here
    notify: tuple[str, ...] = ()  # receivers that a callback named
    # From Airflow 3.4 on. In a loop, only these tell one iteration's try from another's.
    region_id: str | None = None
    region_index: int | None = None

    def to_json(self) -> str:
        return as_json(self, KEYS)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Snapshot":
        """Raises ValueError. Unknown keys are ignored, so that workers may be upgraded first."""
        try:
            sent = json.loads(text)
        except RecursionError:
            raise ValueError("a snapshot is a flat JSON object") from None
        if not isinstance(sent, dict):
            raise ValueError("a snapshot is a flat JSON object")
        fields = {name: sent[key] for name, key in KEYS.items() if key in sent}
        fields = dict.fromkeys(("fingerprint", "region_id", "region_index")) | fields
        for name, is_valid in _CHECKS.items():
            if name not in fields or not is_valid(fields[name]):
                raise ValueError(f"the snapshot's {name} is missing or invalid")
        if (fields["kind"] == "task") != (fields["task_id"] is not None):
            raise ValueError("a task's snapshot has a task_id, and a run's has none")
        known = {name: fields[name] for name in _CHECKS}
        known.update(at=_moment(fields["at"]), notify=tuple(fields["notify"]))
        return cls(**known)


def as_json(value: object, keys: Mapping[str, str]) -> str:
    """A flat dataclass as JSON, with a key for each field. It needs no pydantic, which is slow to import."""
    keyed = {key: getattr(value, name) for name, key in keys.items()}
    return json.dumps(keyed, default=lambda moment: moment.isoformat())


def is_name(value: object) -> TypeGuard[str]:
    return _is_text(value, MAX_NAME)


def _is_text(value: object, limit: int) -> bool:
    return isinstance(value, str) and 0 < len(value) <= limit and not UNSTORABLE.search(value)


def _is_integer(value: object, least: int) -> bool:
    return type(value) is int and least <= value < 2**31


def _is_kind(value: object) -> bool:
    from airflow_windsock.model.events import Kind

    return value in get_args(Kind)


def _is_cause(value: object) -> bool:
    from airflow_windsock.model.events import Cause

    return value in get_args(Cause)


def _moment(text: str) -> datetime:
    at = datetime.fromisoformat(text)
    if at.tzinfo is None or not 1970 <= at.year < 9999:
        raise ValueError("the snapshot's at needs a time zone, and a year from 1970 on")
    return at.astimezone(timezone.utc)


_CHECKS: dict[str, Callable[[Any], bool]] = {
    "kind": _is_kind,
    "dag_id": is_name,
    "run_id": is_name,
    "at": is_name,
    "task_id": lambda value: value is None or is_name(value),
    "map_index": lambda value: _is_integer(value, -1),
    "attempt": lambda value: _is_integer(value, 0),
    "error": lambda value: value is None or _is_text(value, MAX_ERROR),
    "error_type": lambda value: value is None or is_name(value),
    "cause": lambda value: value is None or _is_cause(value),
    "fingerprint": lambda value: value is None or is_name(value),
    "region_id": lambda value: value is None or is_name(value),
    "region_index": lambda value: value is None or _is_integer(value, -1),
    "notify": lambda value: type(value) is list and len(value) <= MAX_RECEIVERS and all(map(is_name, value)),
}
