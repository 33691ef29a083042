"""Events as JSON Lines: one object on each line."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Annotated, BinaryIO, get_args

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, PlainValidator, ValidationError
from pydantic_core import ErrorDetails

from airflow_windsock.cli.times import parse_time
from airflow_windsock.config import Problem
from airflow_windsock.events import Cause, Event, Kind, State
from airflow_windsock.spelling import closest, quoted, suggest

MAX_LINE_BYTES = 1024 * 1024
MAX_PROBLEMS = 20

_Id = Annotated[str, Field(min_length=1)]
_Time = Annotated[datetime, PlainValidator(parse_time)]
_CHOICES = {"kind": get_args(Kind), "state": get_args(State), "cause": get_args(Cause)}


class _Line(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    kind: Kind
    state: State
    dag_id: _Id
    run_id: _Id
    at: _Time
    run_at: _Time | None = None
    task_id: str | None = None
    map_index: int | None = None
    attempt: int | None = None
    run_key: str | None = None
    run_type: str | None = None
    owners: tuple[str, ...] | str | None = Field(None, validation_alias=AliasChoices("owners", "owner"))
    tags: tuple[str, ...] | str | None = Field(None, validation_alias=AliasChoices("tags", "tag"))
    pool: str | None = None
    queue: str | None = None
    operator: str | None = None
    error: str | None = None
    error_type: str | None = None
    cause: Cause | None = None
    fingerprint: str | None = None
    marked_by: str | None = None
    duration: float | None = None

    def event(self) -> Event:
        is_task = self.kind == "task"
        if is_task and not self.task_id:
            raise ValueError('a task\'s event needs "task_id". Add it.')
        if not is_task and self.state not in ("success", "failed"):
            raise ValueError(f'"{self.state}" is a state of tasks only. A run\'s is success or failed.')
        return Event(
            kind=self.kind,
            state=self.state,
            dag_id=self.dag_id,
            run_id=self.run_id,
            at=self.at,
            run_at=self.run_at or self.at,
            task_id=self.task_id if is_task else None,
            map_index=self.map_index if is_task and self.map_index is not None else -1,
            attempt=1 if self.attempt is None else self.attempt,
            run_key=self.run_key or None,
            run_type=self.run_type,
            owners=_several(self.owners),
            tags=_several(self.tags),
            pool=self.pool,
            queue=self.queue,
            operator=self.operator,
            error=self.error,
            error_type=self.error_type,
            cause=self.cause,
            fingerprint=self.fingerprint,
            marked_by=self.marked_by,
            duration=self.duration,
        )


def _several(values: tuple[str, ...] | str | None) -> tuple[str, ...]:
    """One text is split at commas, which is how Airflow keeps several owners."""
    if isinstance(values, str):
        return tuple(filter(None, map(str.strip, values.split(","))))
    return values or ()


@dataclass
class Reading:
    events: list[Event] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    unknown_keys: dict[str, Problem] = field(default_factory=dict)  # a warning for each, at its first line


def read_events(stream: BinaryIO, source: str) -> Reading:
    """Stops early at a line that is too long, or after `MAX_PROBLEMS`."""
    reading = Reading()
    for number, raw in enumerate(iter(partial(stream.readline, MAX_LINE_BYTES + 1), b""), start=1):
        if len(raw) > MAX_LINE_BYTES:
            cause = "this line is longer than 1 MiB, which is the limit. Put one event on each line."
            reading.problems.append(Problem(source, number, cause))
            break
        content = raw.removeprefix(BOM_UTF8).strip()
        if not content:
            continue
        try:
            line = _Line.model_validate_json(content)
            reading.events.append(line.event())
        except ValueError as error:
            reading.problems += (Problem(source, number, cause) for cause in _causes(error, content))
            if len(reading.problems) >= MAX_PROBLEMS:
                break
            continue
        for key in line.model_extra or ():
            if key not in reading.unknown_keys and len(reading.unknown_keys) < MAX_PROBLEMS:
                reading.unknown_keys[key] = Problem(source, number, _unknown_key(key))
    return reading


def _unknown_key(key: str) -> str:
    meant = closest(key, _Line.model_fields)
    return f"the key {quoted(key)} is ignored." + (f' Did you mean "{meant}"?' if meant else "")


def _causes(error: ValueError, content: bytes) -> Iterator[str]:
    if not isinstance(error, ValidationError):
        yield str(error)
        return
    by_key = {details["loc"][:1]: details for details in error.errors()}
    for key, details in by_key.items():
        yield _fault_of_key(str(key[0]), details) if key else _fault_of_line(details, content)


def _fault_of_key(key: str, error: ErrorDetails) -> str:
    if error["type"] == "missing" or error["input"] in (None, ""):
        return f'an event needs "{key}". Give it a value.'
    if error["type"] == "value_error":
        return f'"{key}": {error["ctx"]["error"]}'
    if key in _CHOICES:
        value = str(error["input"])
        return f'"{key}" cannot be {quoted(value)}. {suggest(value, _CHOICES[key])}'
    if key in ("owners", "owner", "tags", "tag"):
        return f'"{key}" must be text or a list of texts.'
    expected = {"int": "a whole number", "float": "a number"}.get(error["type"].partition("_")[0], "text")
    return f'"{key}" must be {expected}.'


def _fault_of_line(error: ErrorDetails, content: bytes) -> str:
    reason = str(error.get("ctx", {}).get("error", "")).replace("line 1 ", "")
    if b"\0" in content or content.decode(errors="ignore").encode() != content:
        return "this is not UTF-8. Save the file as UTF-8."
    if "recursion" in reason:
        return "this is nested more than 200 levels deep, which is the limit. An event is one flat object."
    if content.startswith(b"[") or content == b"{" or content.endswith(b","):
        return (
            "this is JSON, not JSON Lines. Put one whole event on each line, with no [ ] or commas between."
        )
    if reason:
        return f"this is not valid JSON: {reason}. Put one whole event on each line."
    return "this is not an object. Put one event on each line, between { and }."
