"""A snapshot is what a hook saw of a failure. It is a hint until Airflow's tables confirm the failure.

A failing task imports this and waits for it, so slow imports (`events`, pydantic) are left to the server.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, TypeGuard

if TYPE_CHECKING:
    from airflow_windsock.model.events import Cause, Kind

MAX_NAME = 250  # Airflow's own limit on an id
MAX_ERROR = 4000
MAX_OUTPUT = 8000
MAX_RECEIVERS = 50
MAX_BODY = 128 * 1024  # bytes that the ingest route accepts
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
    "legacy_fingerprint": "legacy_fingerprint",
    "concise_error": "concise_error",
    "causes": "causes",
    "location": "location",
    "output": "output",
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
    fingerprint: str | None = None  # of the text, where `error_text: false` has removed that
    legacy_fingerprint: str | None = None  # likewise
    concise_error: str | None = None  # a long error that lost its noise before it was cut
    causes: tuple[str, ...] = ()  # the errors beneath it, down to the root cause
    location: str | None = None  # the last line of the user's own code
    output: str | None = None  # the end of a command's, where the exception carried it
    notify: tuple[str, ...] = ()  # receivers that a callback named
    # From Airflow 3.4 on. In a loop, only these tell one iteration's try from another's.
    region_id: str | None = None
    region_index: int | None = None

    def to_json(self) -> str:
        return as_json(self, KEYS)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Snapshot":
        """Parse one, or raise ValueError. Unknown keys are ignored, so that workers may be upgraded first."""
        from airflow_windsock.ingest.snapshot_schema import SnapshotSchema

        try:
            return cls(**dict(SnapshotSchema.model_validate(json.loads(text))))
        except RecursionError:
            raise ValueError("a snapshot is a flat JSON object") from None


def as_json(value: object, keys: Mapping[str, str]) -> str:
    """Return a flat dataclass as JSON under these keys, without pydantic, which is slow to import."""
    keyed = {key: getattr(value, name) for name, key in keys.items()}
    return json.dumps(keyed, default=lambda moment: moment.isoformat())


def is_name(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and 0 < len(value) <= MAX_NAME and not UNSTORABLE.search(value)
