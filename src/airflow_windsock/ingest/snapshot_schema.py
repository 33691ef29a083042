"""This schema validates a snapshot as it arrives. A task never imports it, since pydantic loads slowly."""

from datetime import datetime, timezone
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, model_validator

from airflow_windsock.ingest.snapshot import KEYS, MAX_ERROR, MAX_NAME, MAX_OUTPUT, MAX_RECEIVERS
from airflow_windsock.model.events import Cause, Kind
from airflow_windsock.reasons.exception_chain import MAX_CAUSES


def _as_utc(text: str) -> datetime:
    at = datetime.fromisoformat(text)
    if at.tzinfo is None or not 1970 <= at.year < 9999:
        raise ValueError("it needs a time zone, and a year from 1970 on")
    return at.astimezone(timezone.utc)


_Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]  # pydantic refuses lone surrogates itself
_Name = Annotated[_Text, Field(max_length=MAX_NAME)]
_Error = Annotated[_Text, Field(max_length=MAX_ERROR)]
_Index = Annotated[int, Field(ge=-1, lt=2**31)]


class SnapshotSchema(BaseModel, strict=True, hide_input_in_errors=True, alias_generator=KEYS.__getitem__):
    kind: Kind
    dag_id: _Name
    run_id: _Name
    at: Annotated[_Name, AfterValidator(_as_utc)]
    task_id: _Name | None
    map_index: _Index
    attempt: Annotated[int, Field(ge=0, lt=2**31)]
    error: _Error | None
    error_type: _Name | None
    cause: Cause | None
    notify: Annotated[list[_Name], Field(max_length=MAX_RECEIVERS), AfterValidator(tuple)]
    fingerprint: _Name | None = None
    legacy_fingerprint: _Name | None = None
    concise_error: _Error | None = None
    causes: Annotated[
        list[_Error], Field(max_length=MAX_CAUSES, validate_default=True), AfterValidator(tuple)
    ] = []
    location: _Error | None = None
    output: Annotated[_Text, Field(max_length=MAX_OUTPUT)] | None = None
    region_id: _Name | None = None
    region_index: _Index | None = None

    @model_validator(mode="after")
    def _check_task_id(self) -> "SnapshotSchema":
        if (self.kind == "task") != (self.task_id is not None):
            raise ValueError("a task's snapshot has a task_id, and a run's has none")
        return self
