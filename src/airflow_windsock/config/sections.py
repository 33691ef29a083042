"""The keys of the file. Each section builds the value that the rest of Windsock uses."""

from collections.abc import Mapping
from functools import cache, partial
from types import MappingProxyType
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, create_model, model_validator

from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.rules import CountingWhen, Resolve, Rule, Severity
from airflow_windsock.config.conditions import any_rule
from airflow_windsock.config.fields import (
    Duration,
    Globs,
    Link,
    Name,
    Period,
    ReceiverName,
    RuleName,
    Section,
    as_typed,
)
from airflow_windsock.config.model import Config, Heartbeat, Metrics, Receiver, Store
from airflow_windsock.config.routing import (
    EscalationSection,
    HoursSection,
    MaintenanceSection,
    ReportOrPeriod,
    RouteSection,
)
from airflow_windsock.events import Label

ChannelTypes = Mapping[str, type[BaseModel]]


class RuleSection(Section):
    """The keys that every kind of rule has."""

    name: Name = Field(description="Unique. Alerts belong to it, so a renamed rule is a new rule.")
    match: Globs | None = Field(default=None, description="Take only what fits these globs on every label.")
    exclude: Globs | None = Field(default=None, description="Leave out what fits these globs on every label.")
    severity: Severity = Rule.severity
    notify: tuple[ReceiverName, ...] | None = Field(default=None, description="Whom to tell; else routes.")
    runbook: Link | None = Field(default=None, description="A link for its messages.")
    remind_every: Period | None = Field(default=None, description="Repeat an alert until it is acknowledged.")
    escalate: EscalationSection | None = None
    mutes: tuple[RuleName, ...] | None = Field(default=None, description="Rules to hush while it is open.")

    def arguments(self) -> dict[str, Any]:
        return dict(self) | {
            "match": Matcher(self.match) if self.match else None,
            "exclude": Matcher(self.exclude) if self.exclude else None,
            "notify": tuple(dict.fromkeys(self.notify or ())),
            "escalate": self.escalate.build() if self.escalate else None,
            "mutes": tuple(dict.fromkeys(self.mutes or ())),
        }


class CountingRuleSection(RuleSection):
    """Opens an alert when enough failures come within a window."""

    when: CountingWhen = Field(description="The kind of event to count.")
    per: tuple[Label, ...] = Field(default=Rule.per, description="One alert for each combination of these.")
    threshold: int = Field(default=Rule.threshold, ge=1, description="How many events open an alert.")
    within: Period = Field(default=Rule.within, description="The window in which they are counted.")
    distinct: Label | None = Field(default=None, description="Count this label's values instead of events.")
    resolve: Resolve | None = Field(default=None, description="Close on success, or after a quiet window.")
    expire_after: Period = Field(default=Rule.expire_after, description="Give up waiting for a recovery.")
    settle: Duration = Field(default=Rule.settle, description="How long a recovery holds before it is told.")


AnyRule = Annotated[Any, any_rule(RuleSection, CountingRuleSection)]


class ReceiverSection(Section):
    """`file_model` adds a key for each channel."""

    fallback: ReceiverName | None = Field(default=None, description="Gets what is refused here for good.")
    active_hours: HoursSection | None = Field(default=None, description="When it hears what is not critical.")
    report: ReportOrPeriod = None

    @model_validator(mode="after")
    def _has_a_channel(self) -> "ReceiverSection":
        if not self.build().channels:
            channels = ", ".join(name for name, _ in self if name not in ReceiverSection.model_fields)
            raise ValueError(f"it has no channel. Indent one or more under it: {channels}.")
        return self

    def build(self) -> Receiver:
        channels = {name: each for name, each in self if each and name not in ReceiverSection.model_fields}
        return Receiver(
            channels=MappingProxyType(channels),
            fallback=self.fallback,
            active_hours=self.active_hours.hours() if self.active_hours else None,
            report=self.report.hours() if self.report else None,
        )


ReceiverT = TypeVar("ReceiverT", bound=ReceiverSection)


class File(Section, Generic[ReceiverT]):
    receivers: dict[Name, ReceiverT] | None = Field(default=None, description="Who can be told, and how.")
    rules: tuple[AnyRule, ...] | None = Field(default=None, description="What opens an alert.")
    routes: tuple[RouteSection, ...] | None = Field(default=None, description="Who is told, tried in order.")
    maintenance: tuple[MaintenanceSection, ...] | None = Field(default=None, description="Weekly silences.")
    metrics: Metrics = Field(default_factory=Metrics)
    store: Store = Field(default_factory=Store)
    heartbeat: Heartbeat = Field(default_factory=Heartbeat)
    retention: Period = Field(default=Config.retention, description="How long events are kept.")
    error_text: bool = Field(default=Config.error_text, description="False keeps only an error's type.")

    def build(self) -> Config:
        rules = tuple(rule.build() for rule in self.rules or ())
        receivers = {name: receiver.build() for name, receiver in (self.receivers or {}).items()}
        arguments: dict[str, Any] = dict(self, rules=rules, receivers=MappingProxyType(receivers))
        arguments["routes"] = tuple(route.build() for route in self.routes or ())
        arguments["maintenance"] = tuple(window.build() for window in self.maintenance or ())
        return Config(**arguments)


def file_model(channels: ChannelTypes) -> type[File[ReceiverSection]]:
    """The whole file, for the channels that are installed."""
    return _file_model(tuple(channels.items()))


@cache
def _file_model(channels: tuple[tuple[str, type[BaseModel]], ...]) -> type[File[ReceiverSection]]:
    keys: dict[str, Any] = {
        name: (Annotated[settings, BeforeValidator(partial(as_typed, settings))], None)
        for name, settings in channels
    }
    receiver = create_model("Receiver", __base__=ReceiverSection, **keys)
    return File[receiver]  # type: ignore[valid-type]
