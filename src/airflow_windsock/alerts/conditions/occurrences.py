"""An occurrence is one violation of one rule, from the event that begins it to the event that ends it."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime
from hashlib import blake2b
from typing import TypeVar, cast

from airflow_windsock.alerts.conditions.definition import KindEvaluator
from airflow_windsock.alerts.conditions.facts import RunFacts
from airflow_windsock.alerts.conditions.kinds import KINDS
from airflow_windsock.alerts.conditions.violations import OccurrenceEnd
from airflow_windsock.alerts.rules import Condition, Rule, When
from airflow_windsock.model.chains import ChainStep
from airflow_windsock.model.events import Event

# The name under which each field of `Condition` goes into stored hashes. The first five always do, and any
# later one only where it is not its default, so that adding a field changes no stored hash.
HASHED_NAMES = {
    "limit": "limit",
    "times_median": "times_median",
    "own_sla": "own_sla",
    "by": "by",
    "zone": "zone",
    "days": "days",
    "except_dates": "except_dates",
    "at_least": "at_least",
}
_ALWAYS_HASHED = 5

FactsT = TypeVar("FactsT", bound=RunFacts)


@dataclass(frozen=True)
class Occurrence:
    rule_hash: str  # of its rule, when it began
    event: Event  # that began it
    over: bool = False  # ended, but kept while its violation is still found, so that it does not begin again
    sentence: str | None = None  # the current description, if it differs from the event's
    chain: tuple[ChainStep, ...] = ()  # what it waits for now


Occurrences = Mapping[str, Occurrence]  # by a key for the rule and the violation's subject


def open_events(occurrences: Occurrences) -> list[Event]:
    """Returns the event that began each occurrence that has not ended."""
    return [occurrence.event for occurrence in occurrences.values() if not occurrence.over]


def key_of(event: Event) -> str:
    """Returns the key of the occurrence that an event belongs to."""
    return (event.run_key or "").partition("@")[0]


def rule_hash_of(rule: Rule) -> str:
    """Returns a hash of the rule's name, `when`, `per` and limits. Other edits keep its occurrences."""
    return _hash(rule.name, rule.when, sorted(rule.per), _hashed_text(rule.condition))


def evaluate(
    rule: Rule, evaluator: KindEvaluator[FactsT], facts: FactsT, occurrences: Occurrences
) -> tuple[Occurrences, list[Event]]:
    """Returns a rule's current occurrences, and the events that begin, update or end any of them.

    Beginnings come first, so that an alert which passes from one occurrence to the next stays open.
    """
    rule_hash = rule_hash_of(rule)
    found = {
        _hash(rule_hash, *subject): labelled
        for subject, event in evaluator.violations(rule, facts)
        if _applies(rule, labelled := replace(event, rule=rule.name, error_type=rule.when), facts)
    }
    current = {
        key: Occurrence(rule_hash, replace(event, run_key=f"{key}@{facts.now.timestamp():.6f}"))
        for key, event in found.items()
        if key not in occurrences
    }
    events = [occurrence.event for occurrence in current.values()]
    for key, occurrence in occurrences.items():
        if not occurrence.over:
            occurrence, change = _continue(rule, evaluator, facts, occurrence, found.get(key))
            events += [change] if change else []
        if key in found or not occurrence.over:
            current[key] = occurrence
    return current, events


def _continue(
    rule: Rule, evaluator: KindEvaluator[FactsT], facts: FactsT, occurrence: Occurrence, found: Event | None
) -> tuple[Occurrence, Event | None]:
    """Returns the occurrence's current state, and the event that ends or updates it, if any."""
    before = _latest(occurrence, facts.now)
    ending: OccurrenceEnd | None = "skipped"
    if _applies(rule, occurrence.event, facts):
        if found and evaluator.follows_violation:
            ending, sentence = None, found.error
        else:
            ending = evaluator.ending(occurrence.event, facts)
            sentence = evaluator.current_sentence(rule, before, facts)
        if sentence and sentence != before.error:
            occurrence = replace(occurrence, sentence=sentence)
    if ending:
        return replace(occurrence, over=True), end(occurrence, ending, facts.now)
    after = _latest(occurrence, facts.now)
    return occurrence, None if after.error == before.error else replace(after, state="updated")


def end(occurrence: Occurrence, ending: OccurrenceEnd, now: datetime) -> Event:
    event = _latest(occurrence, now)
    evaluator = KINDS[cast(When, event.error_type)].evaluator
    return replace(event, state=ending, error=evaluator.past_sentence(event.error or ""))


def _latest(occurrence: Occurrence, now: datetime) -> Event:
    event = occurrence.event
    # The engine that began it may have had a clock that was ahead.
    return replace(event, at=max(now, event.at), error=occurrence.sentence or event.error)


def _applies(rule: Rule, event: Event, facts: RunFacts) -> bool:
    if event.dag_id:
        dag = facts.dags.get(event.dag_id)
        if dag is None or (dag.paused and not KINDS[rule.when].applies_while_paused):
            return False
    return rule.selects(event)


def _hashed_text(condition: Condition) -> str:
    """Returns the text that is hashed for a condition, whose values must be of built-in types.

    A change to this text would end every stored occurrence and begin it again.
    """
    defaults = {field.name: field.default for field in fields(condition)}
    if unnamed := defaults.keys() ^ HASHED_NAMES.keys():
        raise TypeError(
            f"Condition and HASHED_NAMES in {__name__} differ in {', '.join(sorted(unnamed))}. "
            "Add a new field at the end, and keep the hashed name of a renamed one."
        )
    parts = (
        f"{name}={getattr(condition, field)!r}"
        for index, (field, name) in enumerate(HASHED_NAMES.items())
        if index < _ALWAYS_HASHED or getattr(condition, field) != defaults[field]
    )
    return f"Condition({', '.join(parts)})"


def _hash(*parts: object) -> str:
    return blake2b("\n".join(map(str, parts)).encode(), digest_size=16).hexdigest()
