"""`ConditionKind` is the record that defines one kind of condition, such as `dag_late`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from airflow_windsock.alerts.conditions.facts import DeadlineFacts, Facts, RunFacts, SpanFacts, WaitFacts
from airflow_windsock.alerts.conditions.violations import OccurrenceEnd, Violation
from airflow_windsock.alerts.rules import ConditionWhen, Rule
from airflow_windsock.model.events import Event, Label

FactsT_contra = TypeVar("FactsT_contra", bound=RunFacts, contravariant=True)


@dataclass(frozen=True)
class KindEvaluator(Generic[FactsT_contra]):
    """The pure functions that decide when a condition begins and ends. Its type says which facts it reads."""

    violations: Callable[[Rule, FactsT_contra], Iterable[Violation]]
    # An occurrence can outlast its violation: a slow run is resolved only when it succeeds.
    ending: Callable[[Event, FactsT_contra], OccurrenceEnd | None]
    # Returns the sentence that describes an open occurrence now, or None to keep the one that it has.
    current_sentence: Callable[[Rule, Event, FactsT_contra], str | None] = lambda rule, event, facts: None
    # Rewords a sentence so that it is still true after the occurrence has ended.
    past_sentence: Callable[[str], str] = lambda sentence: sentence
    # Whether an occurrence lasts exactly as long as its violation is found, and takes its sentence from that.
    follows_violation: bool = False


@dataclass(frozen=True, kw_only=True)
class Phrases:
    """The words for a condition in the titles of messages and on the rules page."""

    one: str  # "DAG etl ..."
    several: str  # "3 DAGs ..."
    past: str  # either, once the alert has closed
    opens_when: str  # "Opens when ...", where {limit} and {deadline} stand for the rule's settings


@dataclass(frozen=True)
class SpanBacktest:
    """A backtest of each past run or try alone, for a violation that lasts until that run or try ends."""

    evaluator: KindEvaluator[SpanFacts]


@dataclass(frozen=True)
class DeadlineBacktest:
    """A backtest of a DAG's successive runs, at each deadline and each change of state."""

    evaluator: KindEvaluator[DeadlineFacts]


@dataclass(frozen=True)
class WaitBacktest:
    """A backtest of one subject's successive states, for a violation that is a wait past the rule's limit."""

    evaluator: KindEvaluator[WaitFacts]
    history_lacks: str  # "History lacks ...", in the warning that the backtest may differ


@dataclass(frozen=True, kw_only=True)
class ConditionKind:
    """Everything that the rest of Windsock knows about one kind of condition, apart from its YAML keys."""

    name: ConditionWhen
    scope: Literal["dag", "task", "file", "asset", "component"]  # what an occurrence is about
    labels: tuple[Label, ...]  # those of its events, which `match`, `exclude` and `per` may name
    evaluator: KindEvaluator[Facts]
    phrases: Phrases
    # A backtest holds the evaluator too, so that mypy proves that history has every fact that it reads.
    backtest: SpanBacktest | DeadlineBacktest | WaitBacktest | None
    is_deadline: bool = False  # a run or task that has failed can still violate it
    has_chain: bool = False  # its messages say what it waits for, down to the root cause
    applies_while_paused: bool = False
    links_to_log: bool = False  # its task is sure to have started, and so to have a log
