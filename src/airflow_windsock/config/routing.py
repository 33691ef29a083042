"""This module defines the keys that say who is notified, and when."""

from collections.abc import Callable
from datetime import time
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BeforeValidator, Field, ValidationInfo, WrapValidator, model_validator

from airflow_windsock.alerts.hours import EVERY_DAY, DatedHours, Hours
from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.policy import Route
from airflow_windsock.alerts.rules import Escalation
from airflow_windsock.alerts.silences import Maintenance
from airflow_windsock.base.durations import format_duration
from airflow_windsock.config.fields import (
    AlertGlobs,
    ConfigName,
    DatedEnd,
    DatedStart,
    Dates,
    Day,
    Days,
    Period,
    ReceiverName,
    Section,
    StartTime,
    TimeOfDay,
    TimeZone,
)
from airflow_windsock.config.times import plausible_date, utc

ReportPeriod = Literal["day", "week", "daily", "weekly"]

_NO_HOURS = 'it names no hours. Give it "from" and "to", or "days".'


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
            raise ValueError(_NO_HOURS)
        return self

    def hours(self) -> Hours:
        return Hours(start=self.start, end=self.end, days=self.days or EVERY_DAY, zone=self.timezone)


class MaintenanceSection(Section):
    """A maintenance window: a silence that recurs each week, or is on given dates."""

    days: Days | None = Field(default=None, description="The days on which it starts. By default, all.")
    dates: Dates | None = Field(default=None, description="The dates on which it starts, in place of days.")
    start: DatedStart = Field(default=time(0), alias="from", description="Its start, perhaps with a date.")
    end: DatedEnd = Field(
        default=time(0), alias="to", description="Its end, with a date if the start has one."
    )
    timezone: TimeZone = Field(default_factory=utc, description="The time zone of these times.")
    name: ConfigName = Field(description="Shown as the reason why a failure was silenced.")
    match: AlertGlobs | None = Field(default=None, description="Globs on any label, severity or rule.")

    @model_validator(mode="after")
    def _names_hours(self) -> "MaintenanceSection":
        if self.days is None and self.dates is None and not self.model_fields_set & {"start", "end"}:
            raise ValueError(_NO_HOURS)
        self._hours()
        return self

    def build(self) -> Maintenance:
        match = Matcher(self.match) if self.match else None
        return Maintenance(name=self.name, hours=self._hours(), match=match)

    def _hours(self) -> Hours | DatedHours:
        start, end, zone = self.start, self.end, self.timezone
        if isinstance(start, time) and isinstance(end, time):
            hours = Hours(start=start, end=end, days=self.days or EVERY_DAY, zone=zone)
            if self.dates is None:
                return hours
            if self.days:
                raise ValueError('"days" and "dates" both say when it starts. Keep one of them.')
            return DatedHours.of((hours.span_on(plausible_date(day)) for day in self.dates), zone)
        if isinstance(start, time) or isinstance(end, time):
            raise ValueError('only one of "from" and "to" has a date. Give both one, as in 2027-01-09 22:00.')
        if self.days or self.dates:
            raise ValueError(
                f'"from" and "to" have dates already. Remove "{"days" if self.days else "dates"}".'
            )
        if end <= start:
            raise ValueError('"to" is not after "from". Correct one of them.')
        start, end = (each.replace(tzinfo=zone).astimezone(utc()) for each in (start, end))
        return DatedHours.of([(start, end)], zone)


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
