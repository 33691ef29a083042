"""This module defines the keys that say who is notified, and when."""

from collections.abc import Callable
from datetime import time
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BeforeValidator, Field, ValidationInfo, WrapValidator, model_validator

from airflow_windsock.alerts.hours import EVERY_DAY, Hours
from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.policy import Route
from airflow_windsock.alerts.rules import Escalation
from airflow_windsock.alerts.silences import Maintenance
from airflow_windsock.base.durations import format_duration
from airflow_windsock.config.fields import (
    AlertGlobs,
    ConfigName,
    Day,
    Days,
    Period,
    ReceiverName,
    Section,
    StartTime,
    TimeOfDay,
    TimeZone,
)
from airflow_windsock.config.times import utc

ReportPeriod = Literal["day", "week", "daily", "weekly"]


class RouteSection(Section):
    """Chooses the receivers for rules that name none."""

    match: AlertGlobs | None = Field(default=None, description="Globs on any label, severity or rule.")
    notify: tuple[ReceiverName, ...] = Field(description="The receivers to notify. [] is nobody.")
    carries_on: bool = Field(default=False, alias="continue", description="Try the later routes too.")

    def build(self) -> Route:
        match = Matcher(self.match) if self.match else None
        return Route(match=match, notify=tuple(dict.fromkeys(self.notify)), carries_on=self.carries_on)


class EscalationSection(Section):
    """Notifies more receivers of an alert that nobody has acknowledged."""

    stands_alone: ClassVar[bool] = True

    after: Period = Field(description="How long after the failure, if nobody has acknowledged it.")
    notify: tuple[ReceiverName, ...] = Field(min_length=1, description="The receivers to notify then.")

    def build(self) -> Escalation:
        return Escalation(self.after, tuple(dict.fromkeys(self.notify)))


def _steps(value: object, as_list: Callable[[object], Any], info: ValidationInfo) -> Any:
    if not isinstance(value, list):  # not as a list of one, which would put its mistakes on the wrong line
        return (EscalationSection.model_validate(value, context=info.context),)
    steps = as_list(value)
    for first, second in pairwise(steps):
        if second.after <= first.after:
            raise ValueError(
                f"a step after {format_duration(second.after)} follows one after "
                f'{format_duration(first.after)}. Each "after" counts from the failure, so make it longer.'
            )
    return steps


EscalationSteps = Annotated[tuple[EscalationSection, ...], WrapValidator(_steps)]


class HoursSection(Section):
    """Hours that recur each week."""

    days: Days | None = Field(default=None, description="The days on which they start. By default, all.")
    start: StartTime = Field(default=time(0), alias="from", description="When they start.")
    end: TimeOfDay = Field(default=time(0), alias="to", description="When they end, perhaps the next day.")
    timezone: TimeZone = Field(default_factory=utc, description="The time zone of these times.")

    @model_validator(mode="after")
    def _is_not_always(self) -> "HoursSection":
        if self.days is None and not self.model_fields_set & {"start", "end"}:
            raise ValueError('it names no hours. Give it "from" and "to", or "days".')
        return self

    def hours(self) -> Hours:
        return Hours(start=self.start, end=self.end, days=self.days or EVERY_DAY, zone=self.timezone)


class MaintenanceSection(HoursSection):
    """A maintenance window: a silence that recurs."""

    name: ConfigName = Field(description="Shown as the reason why a failure was silenced.")
    match: AlertGlobs | None = Field(default=None, description="Globs on any label, severity or rule.")

    def build(self) -> Maintenance:
        match = Matcher(self.match) if self.match else None
        return Maintenance(name=self.name, hours=self.hours(), match=match)


class ReportSection(Section):
    """A summary of the day or week."""

    every: ReportPeriod = Field(description="The period that it covers.")
    at: StartTime = Field(default=time(9), description="When it is sent.")
    day: Day | None = Field(default=None, description="The day of a weekly report. By default, Monday.")
    timezone: TimeZone = Field(default_factory=utc, description="The time zone of that time.")

    @property
    def is_weekly(self) -> bool:
        return self.every in ("week", "weekly")

    @model_validator(mode="after")
    def _has_a_day_only_if_weekly(self) -> "ReportSection":
        if self.day is not None and not self.is_weekly:
            raise ValueError('a daily report has no "day". Remove it, or write "every: week".')
        return self

    def hours(self) -> Hours:
        days = frozenset({self.day or 0}) if self.is_weekly else EVERY_DAY
        return Hours(start=self.at, end=self.at, days=days, zone=self.timezone)


def _period_alone(value: object) -> object:
    """Expands `report: daily`. An empty `report:` becomes a section, so its missing period is reported."""
    return {"every": value} if isinstance(value, str) else value or {}


def _allow_period_alone(schema: dict[str, Any]) -> None:
    schema["anyOf"].append({"enum": list(get_args(ReportPeriod))})


ReportOrPeriod = Annotated[
    ReportSection | None, BeforeValidator(_period_alone), Field(json_schema_extra=_allow_period_alone)
]
