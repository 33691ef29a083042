"""`ConditionEvaluator` polls Airflow and stores the events that begin and end conditions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import sqlalchemy as sa

from airflow_windsock.alerts.conditions.causes import RUN_DEADLINES
from airflow_windsock.alerts.conditions.dormant import (
    READ_ALL_EVERY,
    Dormant,
    newly_dormant,
    without_cleared,
    without_ended,
)
from airflow_windsock.alerts.conditions.failed_runs import FailureLog
from airflow_windsock.alerts.conditions.first_seen import FirstSeen, FirstSeenTimes, PollingUptime
from airflow_windsock.alerts.conditions.kinds import DEADLINES, KINDS, late
from airflow_windsock.alerts.conditions.occurrences import (
    Occurrence,
    end,
    evaluate,
    key_of,
    open_events,
    rule_hash_of,
)
from airflow_windsock.alerts.conditions.violations import may_match
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.base.suggestions import quoted
from airflow_windsock.config import Config
from airflow_windsock.engine.conditions.live_facts import FactsCache, LiveFacts, Poll
from airflow_windsock.engine.conditions.tracer import CauseTracer
from airflow_windsock.engine.steps import PartialError, Step, scaled_period
from airflow_windsock.model.events import Event
from airflow_windsock.store import events, key_values, occurrences
from airflow_windsock.store.leases import Lease

POLL_EVERY = timedelta(seconds=5)
LONGEST_WITHOUT_POLL = timedelta(seconds=30)  # also without rules, to record that there was no gap
DAGS_POLLED_OFTEN = 2000  # more are polled less often, so that polling takes the same share of the time
LONGEST_BACKOFF = timedelta(seconds=30)


@dataclass(frozen=True)
class _StoredState:
    """A copy in memory of what the last poll stored."""

    installed_at: datetime
    uptime: PollingUptime
    first_seen_times: FirstSeenTimes
    occurrences: dict[str, Occurrence]
    failures: FailureLog | None


class ConditionEvaluator:
    """The engine's step that evaluates every condition rule. One rule's error does not stop the others."""

    def __init__(self, lease: Lease, facts_cache: FactsCache) -> None:
        self.step = Step("check conditions", POLL_EVERY, LONGEST_BACKOFF)
        self._lease = lease
        self._facts_cache = facts_cache
        self._config: Config | None = None
        self._stored: _StoredState | None = None
        self._tracer = CauseTracer()
        self._dormant: Dormant = {}
        self._read_all_at: datetime | None = None

    @property
    def fault(self) -> str | None:
        return self.step.fault

    @property
    def unchecked_rules(self) -> dict[str, Exception]:
        """The error of each rule that the last poll could not evaluate, by the rule's name."""
        errors = self.step.errors
        rules = self._config.rules if self._config and errors else ()
        names = [rule.name for rule in rules if rule.when in KINDS]
        found = {name: errors.get(_checking(name), errors.get(self.step.action)) for name in names}
        return {name: error for name, error in found.items() if error}

    def poll(self, config: Config, now: datetime, dag_count: int = 0) -> None:
        """Evaluates the condition rules if a poll is due. An error neither begins nor ends an occurrence."""
        if config is not self._config:
            self._config, self._dormant = config, {}
            self.step.hurry()
        self.step.period = LONGEST_WITHOUT_POLL
        if any(rule.when in KINDS for rule in config.rules):
            self.step.period = scaled_period(POLL_EVERY, LONGEST_WITHOUT_POLL, dag_count / DAGS_POLLED_OFTEN)
        # A failure's first message says what it puts at risk, so the poll comes forward to this pass.
        if self._note_failures(config, now):
            self.step.hurry()
        self.step.run(now, lambda: self._check(config, now))

    def _note_failures(self, config: Config, now: datetime) -> bool:
        if not any(rule.when in RUN_DEADLINES for rule in config.rules):
            return False
        try:
            with self._lease.store.reading() as db:
                return self._tracer.note_failures(db, now)
        except sa.exc.SQLAlchemyError:
            return False  # the steps that need the store report it

    def _check(self, config: Config, now: datetime) -> None:
        errors: dict[str, Exception] = {}
        # Where a commit fails, only the store knows whether it took effect.
        stored, self._stored = self._stored, None
        self._stored = self._poll(config, stored or self._load(now), now, errors)
        if errors:
            raise PartialError(errors)

    def _load(self, now: datetime) -> _StoredState:
        self._tracer.forget_stored()
        with self._lease.store.reading() as db:
            return _StoredState(
                key_values.INSTALLED_AT.get(db) or now,
                occurrences.POLLING_UPTIME.get(db) or PollingUptime(now, now, now),
                occurrences.FIRST_SEEN.get(db) or {},
                occurrences.load(db),
                occurrences.FAILURE_LOG.get(db),
            )

    def _poll(
        self, config: Config, before: _StoredState, now: datetime, errors: dict[str, Exception]
    ) -> _StoredState:
        deadlines = [rule for rule in config.rules if rule.when in DEADLINES]
        failures = self._read_failures(deadlines, before.failures, now) if deadlines else None
        poll = Poll(
            uptime=before.uptime.continued(now),
            first_seen=FirstSeen(before.first_seen_times),
            installed_at=before.installed_at,
            occurrences=open_events(before.occurrences),
            error_text=config.error_text,
            failures=failures.errors if failures else {},
        )
        rules = [rule for rule in config.rules if rule.when in KINDS]
        dormant = self._take_dormant(now)
        with self._facts_cache.read_facts(poll) as facts:
            dormant = without_cleared(dormant, facts)
            unread = set(dormant.values())
            active = {key: occurrence for key, occurrence in before.occurrences.items() if key not in dormant}
            if dormant:
                facts.narrow(open_events(active), unread)
            current, found = _evaluate_all(rules, facts, active, errors)
            left_out = {key: before.occurrences[key] for key in dormant}
            if failures and not errors:
                needed = (run for rule in deadlines for run in late.runs_to_remember(rule, facts))
                failures = failures.keeping(needed, unread)
                continued = {key: occurrence for key, occurrence in current.items() if key in active}
                dormant |= newly_dormant(deadlines, facts, continued)
            facts.ration_history()
            try:
                with facts.apart():
                    current |= self._tracer.trace(rules, facts, active, current)
            except Exception as error:  # the alerts go out without their causes
                errors["trace causes"] = error
        found = [_with_chain(event, current) for event in found]
        current |= left_out
        # A rule that raised an error has not renewed its times, so the earlier ones are kept.
        first_seen_times = (
            before.first_seen_times | poll.first_seen.times if errors else poll.first_seen.times
        )
        with self._lease.writing() as db:
            events.record(db, found)
            events.update_sentences(db, (event for event in found if not event.is_failure))
            if failures != before.failures:
                occurrences.FAILURE_LOG.put(db, failures)
            occurrences.save(db, before.occurrences, current)
            self._tracer.save(db)
            occurrences.POLLING_UPTIME.put(db, poll.uptime)
            if first_seen_times != before.first_seen_times:
                occurrences.FIRST_SEEN.put(db, first_seen_times)
        self._dormant = without_ended(dormant, found)
        return _StoredState(before.installed_at, poll.uptime, first_seen_times, current, failures)

    def _take_dormant(self, now: datetime) -> Dormant:
        """Returns the occurrences that this poll may skip. After a failed poll there are none."""
        dormant, self._dormant = self._dormant, {}
        if dormant and self._read_all_at and abs(now - self._read_all_at) < READ_ALL_EVERY:
            return dormant
        self._read_all_at = now
        return {}

    def _read_failures(self, rules: Sequence[Rule], before: FailureLog | None, now: datetime) -> FailureLog:
        """Updates the log. It starts at the first poll with a deadline rule: no earlier failure is late."""
        with self._lease.store.reading() as db:
            seq = events.last_seq(db)
            if before is None:
                return FailureLog(now, seq)
            new = events.final_failures_between(db, before.seq, seq)
        watched = (event for event in new if any(may_match(rule, "dag_id", event.dag_id) for rule in rules))
        return before.adding(watched, seq)


def _with_chain(event: Event, current: dict[str, Occurrence]) -> Event:
    chain = current[key_of(event)].chain if event.is_failure else ()
    return replace(event, context=replace(event.context, waits_for=chain)) if chain else event


def _checking(rule: str) -> str:
    return f"check rule {quoted(rule)}"


def _evaluate_all(
    rules: Sequence[Rule], facts: LiveFacts, before: dict[str, Occurrence], errors: dict[str, Exception]
) -> tuple[dict[str, Occurrence], list[Event]]:
    by_rule_hash: dict[str, dict[str, Occurrence]] = defaultdict(dict)
    for key, occurrence in before.items():
        by_rule_hash[occurrence.rule_hash][key] = occurrence
    current: dict[str, Occurrence] = {}
    found: list[Event] = []
    for rule in rules:
        own = by_rule_hash.pop(rule_hash_of(rule), {})
        try:
            with facts.apart():
                evaluated, changes = evaluate(rule, KINDS[rule.when].evaluator, facts, own)
        except Exception as error:
            errors[_checking(rule.name)] = error
            evaluated, changes = own, []
        current |= evaluated
        found += changes
    # What is left began under a rule that has been removed, or whose hash has changed.
    for own in by_rule_hash.values():
        found += [end(occurrence, "skipped", facts.now) for occurrence in own.values() if not occurrence.over]
    beginnings = [event for event in found if event.is_failure]
    others = [event for event in found if not event.is_failure]
    return current, (facts.described(beginnings) if beginnings else []) + others
