"""The keys that belong to one kind of rule. `any_rule` adds them to those that every rule has."""

import re
from collections.abc import Mapping
from dataclasses import fields
from datetime import timedelta, timezone
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Union, get_args

from pydantic import (
    BaseModel,
    Field,
    GetPydanticSchema,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    WrapValidator,
    create_model,
    model_validator,
)
from pydantic_core import PydanticKnownError

from airflow_windsock.alerts.rules import Condition, Rate, Rule, When
from airflow_windsock.config.fields import Duration, Period, Section, TimeOfDay, TimeZone, one_value
from airflow_windsock.durations import parse_duration
from airflow_windsock.events import FAILURE_LABELS, Label

STREAK_WITHIN = timedelta(days=35)

_NUMBER = r"([0-9]{1,6}(?:\.[0-9]{1,6})?)"
_OF_DAGS: tuple[Label, ...] = ("dag_id", "owner", "tag")
_OF_RUNS: tuple[Label, ...] = (*_OF_DAGS, "run_id", "run_type")
_OF_TASKS: tuple[Label, ...] = (*_OF_RUNS, "task_id", "pool", "queue", "operator")


def _share(value: object) -> float:
    percent = re.fullmatch(rf"{_NUMBER}\s*%", one_value(value))
    if not percent or not 0 < float(percent[1]) <= 100:
        raise ValueError("a rate is a percentage, above 0% and up to 100%. Write one like 20%.")
    return float(percent[1]) / 100


def _limit(value: object) -> Condition:
    times = re.fullmatch(rf"{_NUMBER}\s*[xX\N{{MULTIPLICATION SIGN}}]", one_value(value))
    if times and float(times[1]) <= 1:
        raise ValueError("half of all runs take longer than that. Give more than 1x, such as 3x.")
    return Condition(times_median=float(times[1])) if times else Condition(limit=_duration_or(value, "3x"))


def _after_or_sla(value: object) -> Condition:
    return (
        Condition(own_sla=True) if one_value(value) == "sla" else Condition(limit=_duration_or(value, "sla"))
    )


def _duration_or(value: object, other: str) -> timedelta:
    try:
        return parse_duration(one_value(value))
    except PydanticKnownError:
        raise
    except ValueError as error:
        raise ValueError(f"{error} Or write {other}.") from None


def _like(*examples: str) -> WithJsonSchema:
    return WithJsonSchema({"type": "string", "examples": list(examples)})


Share = Annotated[float, PlainValidator(_share), _like("20%")]
Limit = Annotated[Any, PlainValidator(_limit), _like("2h", "3x")]
AfterOrSla = Annotated[Any, PlainValidator(_after_or_sla), _like("2h", "sla")]


class _Keys(Section):
    if TYPE_CHECKING:  # from the keys that these are added to

        def arguments(self) -> dict[str, Any]: ...

    def own_arguments(self) -> dict[str, Any]:
        raise NotImplementedError

    def build(self) -> Rule:
        given = self.arguments()
        arguments = {each.name: given[each.name] for each in fields(Rule) if each.name in given}
        arguments["per"] = tuple(dict.fromkeys(arguments["per"]))
        return Rule(**arguments | self.own_arguments())


class Counting(_Keys):
    """Opens an alert when enough failures come within a window."""

    consecutive: int | None = Field(default=None, ge=1, description="Open at this many failures in a row.")
    rate: Share | None = Field(default=None, description="Open when this share of outcomes are failures.")
    min_outcomes: int = Field(default=Rate.min_outcomes, ge=1, description="The fewest that give a rate.")

    @model_validator(mode="after")
    def _counts_in_one_way(self) -> "Counting":
        given = {key for key, value in self if key in self.model_fields_set and value is not None}
        for key, others in (("consecutive", {"threshold", "distinct", "rate"}), ("rate", {"distinct"})):
            if key in given and (clash := sorted(given & others)):
                raise ValueError(f'"{key}" and "{clash[0]}" are different ways to count. Keep one of them.')
            if key in given and (lacking := sorted(set(dict(self)["per"]) & {*FAILURE_LABELS, "marked_by"})):
                raise ValueError(
                    f'"{key}" weighs successes too, and they have no {lacking[0]}. Leave it out of "per".'
                )
        if "min_outcomes" in given and "rate" not in given:
            raise ValueError('"min_outcomes" belongs to a rate. Add one, as in "rate: 20%", or remove it.')
        return self

    def own_arguments(self) -> dict[str, Any]:
        if self.consecutive is None:
            return {"consecutive": False, "rate": self.rate and Rate(self.rate, self.min_outcomes)}
        defaults = {"within": STREAK_WITHIN, "resolve": "recovery"}
        unset = {key: value for key, value in defaults.items() if key not in self.model_fields_set}
        return {"consecutive": True, "threshold": self.consecutive, **unset}


class _Condition(_Keys):
    labels: ClassVar[tuple[Label, ...]]  # that its events have

    per: tuple[Label, ...] = Field(
        default=("dag_id",), description="One alert for each combination of these."
    )
    settle: Duration = Field(default=Rule.settle, description="How long a recovery holds before it is told.")

    @model_validator(mode="after")
    def _names_labels_that_it_has(self) -> "_Condition":
        keys = dict(self)
        for key in ("match", "exclude", "per"):
            for label in keys[key] or ():
                if label not in (*self.labels, "error"):
                    choices = ", ".join(self.labels)
                    raise ValueError(f'"{key}" names {label}, which {keys["when"]} lacks. It has {choices}.')
        return self

    def condition(self) -> Condition:
        return Condition(limit=dict(self).get("limit", Condition.limit))

    def own_arguments(self) -> dict[str, Any]:
        return {"condition": self.condition(), "resolve": "recovery"}


class DagMissed(_Condition):
    """A run that the DAG's timetable called for has not started."""

    labels = (*_OF_DAGS, "run_type")
    when: Literal["dag_missed"]
    limit: Period = Field(default=timedelta(minutes=15), alias="grace", description="How late it may start.")


class _Late(_Condition):
    by: TimeOfDay | None = Field(default=None, description="The time of day by which it must have succeeded.")
    timezone: TimeZone | None = Field(default=None, description="The zone of that time; else UTC.")
    after: Any = None

    @model_validator(mode="after")
    def _has_one_deadline(self) -> "_Late":
        if (self.by is None) == (self.after is None):
            raise ValueError('it needs one deadline. Give either by: "07:00" or after: 2h.')
        if self.timezone and self.by is None:
            raise ValueError('"timezone" belongs to "by", and "after" needs none. Remove it.')
        return self

    def condition(self) -> Condition:
        if self.by is not None:
            return Condition(by=self.by, zone=self.timezone or timezone.utc)
        return self.after if isinstance(self.after, Condition) else Condition(limit=self.after)


class DagLate(_Late):
    """A run has not succeeded by its deadline, started or not."""

    labels = _OF_RUNS
    when: Literal["dag_late"]
    after: Period | None = Field(default=None, description="The deadline, from when the run was due.")


class TaskLate(_Late):
    """A task has not succeeded by its deadline, started or not."""

    labels = _OF_TASKS
    when: Literal["task_late"]
    after: AfterOrSla | None = Field(default=None, description="From when its run was due; or its own sla.")


class _Slow(_Condition):
    longer_than: Limit = Field(description="A duration, or a multiple of its own recent median.")

    def condition(self) -> Condition:
        limit: Condition = self.longer_than
        return limit


class DagSlow(_Slow):
    """A run is still going past a limit."""

    labels = _OF_RUNS
    when: Literal["dag_slow"]


class TaskSlow(_Slow):
    """A task is still going past a limit."""

    labels = _OF_TASKS
    when: Literal["task_slow"]


class TaskStuck(_Condition):
    """A task sits in scheduled or queued."""

    labels = _OF_TASKS
    when: Literal["task_stuck"]
    limit: Period = Field(default=timedelta(minutes=15), alias="for", description="How long it may wait.")


class BrokenImport(_Condition):
    """A DAG file does not import."""

    labels = ("file", "owner", "tag")
    when: Literal["import_error"]
    per: tuple[Label, ...] = ("file",)
    limit: Duration = Field(default=timedelta(minutes=5), alias="for", description="How long that may last.")


class DagAutoPaused(_Condition):
    """Airflow, not a person, paused the DAG."""

    labels = _OF_DAGS
    when: Literal["dag_auto_paused"]


class AssetStale(_Condition):
    """An asset or dataset has had no update."""

    labels = ("asset", "owner", "tag")
    when: Literal["asset_stale"]
    per: tuple[Label, ...] = ("asset",)
    limit: Period = Field(alias="for", description="How long it may go without one.")


class SchedulerDown(_Condition):
    """No scheduler has a fresh heartbeat; likewise the triggerer and the DAG processor."""

    labels = ("component",)
    when: Literal["scheduler_down"]
    per: tuple[Label, ...] = ("component",)
    limit: Period = Field(
        default=timedelta(minutes=5), alias="for", description="How long a restart may take."
    )


_CONDITIONS = (
    *(DagMissed, DagLate, TaskLate, DagSlow, TaskSlow, TaskStuck),
    *(BrokenImport, DagAutoPaused, AssetStale, SchedulerDown),
)


def any_rule(shared: type[BaseModel], counting: type[BaseModel]) -> GetPydanticSchema:
    """An annotation that reads a rule with the section for its `when`.

    Pydantic's own tagged union would put the tag into the place of each error, where the file has none.
    """
    sections = [_joined(Counting, counting), *(_joined(keys, shared) for keys in _CONDITIONS)]
    by_when = {when: each for each in sections for when in get_args(each.model_fields["when"].annotation)}
    unknown = create_model("Rule", __base__=sections[0], when=(When, ...))
    of_conditions = {key for each in sections for key in _keys(each)} - _keys(unknown)

    def read(data: object, _: object, info: ValidationInfo) -> BaseModel:
        section = unknown
        if isinstance(data, Mapping):
            section = by_when.get(str(data.get("when")), unknown)
            if section is unknown:  # then only `when` is known to be wrong
                data = {key: value for key, value in data.items() if key not in of_conditions}
        return section.model_validate(data, context=info.context)

    union = Annotated[Union[tuple(sections)], WrapValidator(read)]  # type: ignore[valid-type]  # noqa: UP007
    return GetPydanticSchema(lambda _, handler: handler.generate_schema(union))


def _joined(keys: type[BaseModel], shared: type[BaseModel]) -> type[BaseModel]:
    return create_model(f"{keys.__name__}Rule", __base__=(keys, shared), __doc__=keys.__doc__)


def _keys(section: type[BaseModel]) -> set[str]:
    return {field.alias or name for name, field in section.model_fields.items()}
