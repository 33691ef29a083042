"""Looks at Airflow every few seconds, and stores the events with which conditions begin and end."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from airflow_windsock.alerts.conditions import late
from airflow_windsock.alerts.conditions.dormant import (
    READ_ALL_EVERY,
    Dormant,
    newly_dormant,
    without_cleared,
    without_ended,
)
from airflow_windsock.alerts.conditions.failed_runs import FailureLog
from airflow_windsock.alerts.conditions.first_seen import Log, Sightings, Vigil
from airflow_windsock.alerts.conditions.occurrences import CHECKS, Spell, end, follow, terms_of
from airflow_windsock.alerts.conditions.violations import may_fit
from airflow_windsock.alerts.rules import DEADLINES, Rule
from airflow_windsock.base.suggestions import quoted
from airflow_windsock.config import Config
from airflow_windsock.engine.conditions.live_facts import Look, Survey, Surveyor
from airflow_windsock.engine.steps import PartialError, Step
from airflow_windsock.model.events import Event
from airflow_windsock.store import events, key_values, occurrences
from airflow_windsock.store.leases import Tenure

LOOK_EVERY = timedelta(seconds=5)
LONGEST_BACKOFF = timedelta(seconds=30)


@dataclass(frozen=True)
class _Memory:
    """A copy of what is stored."""

    installed_at: datetime
    vigil: Vigil
    sightings: Sightings
    spells: dict[str, Spell]
    failures: FailureLog | None


class Lookout:
    def __init__(self, tenure: Tenure, surveyor: Surveyor) -> None:
        self.step = Step("check conditions", LOOK_EVERY, LONGEST_BACKOFF)
        self._tenure = tenure
        self._surveyor = surveyor
        self._config: Config | None = None
        self._memory: _Memory | None = None
        self._dormant: Dormant = {}
        self._read_all_at: datetime | None = None

    @property
    def fault(self) -> str | None:
        return self.step.fault

    @property
    def unchecked_rules(self) -> dict[str, Exception]:
        """Those that the last attempt could not check, by name, each with its error."""
        errors = self.step.errors
        names = (
            [rule.name for rule in self._config.rules if rule.when in CHECKS]
            if self._config and errors
            else []
        )
        found = {name: errors.get(_checking(name), errors.get(self.step.action)) for name in names}
        return {name: error for name, error in found.items() if error}

    def look(self, config: Config, now: datetime) -> None:
        """Checks the condition rules, if that is due. A fault begins and ends no condition."""
        if config is not self._config:
            self._config, self._dormant = config, {}
            self.step.hurry()
        self.step.run(now, lambda: self._check(config, now))

    def _check(self, config: Config, now: datetime) -> None:
        errors: dict[str, Exception] = {}
        # Where a commit fails, only the store knows whether it took effect.
        memory, self._memory = self._memory, None
        self._memory = self._look(config, memory or self._recall(now), now, errors)
        if errors:
            raise PartialError(errors)

    def _recall(self, now: datetime) -> _Memory:
        with self._tenure.store.reading() as db:
            return _Memory(
                key_values.INSTALLED_AT.get(db) or now,
                occurrences.VIGIL.get(db) or Vigil(now, now, now),
                occurrences.SIGHTINGS.get(db) or {},
                occurrences.load(db),
                occurrences.FAILURE_LOG.get(db),
            )

    def _look(self, config: Config, before: _Memory, now: datetime, errors: dict[str, Exception]) -> _Memory:
        deadlines = [rule for rule in config.rules if rule.when in DEADLINES]
        failures = self._read_failures(deadlines, before.failures, now) if deadlines else None
        look = Look(
            vigil=before.vigil.continued(now),
            log=Log(before.sightings),
            installed_at=before.installed_at,
            spells=[spell.event for spell in before.spells.values() if not spell.over],
            error_text=config.error_text,
            failures=failures.errors if failures else {},
        )
        rules = [rule for rule in config.rules if rule.when in CHECKS]
        dormant = self._take_dormant(now)
        with self._surveyor.survey(look) as survey:
            dormant = without_cleared(dormant, survey)
            unread = set(dormant.values())
            active = {key: spell for key, spell in before.spells.items() if key not in dormant}
            if dormant:
                survey.narrow([spell.event for spell in active.values() if not spell.over], unread)
            current, found = _follow_all(rules, survey, active, errors)
            left_out = {key: before.spells[key] for key in dormant}
            if failures and not errors:
                needed = (run for rule in deadlines for run in late.runs_to_remember(rule, survey))
                failures = failures.keeping(needed, unread)
                continued = {key: spell for key, spell in current.items() if key in active}
                dormant |= newly_dormant(deadlines, survey, continued)
        current |= left_out
        # A rule that could not be checked has not had its say on what to remember.
        sightings = before.sightings | look.log.sightings if errors else look.log.sightings
        with self._tenure.writing() as db:
            events.record(db, found)
            events.update_sentences(db, (event for event in found if not event.is_failure))
            if failures != before.failures:
                occurrences.FAILURE_LOG.put(db, failures)
            occurrences.save(db, before.spells, current)
            occurrences.VIGIL.put(db, look.vigil)
            if sightings != before.sightings:
                occurrences.SIGHTINGS.put(db, sightings)
        self._dormant = without_ended(dormant, found)
        return _Memory(before.installed_at, look.vigil, sightings, current, failures)

    def _take_dormant(self, now: datetime) -> Dormant:
        """The spells that this look may leave out. After a look that fails, there are none."""
        dormant, self._dormant = self._dormant, {}
        if dormant and self._read_all_at and abs(now - self._read_all_at) < READ_ALL_EVERY:
            return dormant
        self._read_all_at = now
        return {}

    def _read_failures(self, rules: Sequence[Rule], before: FailureLog | None, now: datetime) -> FailureLog:
        """The log starts with the first look under a deadline rule, so what failed earlier is never late."""
        with self._tenure.store.reading() as db:
            seq = events.last_seq(db)
            if before is None:
                return FailureLog(now, seq)
            new = events.final_failures_between(db, before.seq, seq)
        watched = (event for event in new if any(may_fit(rule, "dag_id", event.dag_id) for rule in rules))
        return before.adding(watched, seq)


def _checking(rule: str) -> str:
    return f"check rule {quoted(rule)}"


def _follow_all(
    rules: Sequence[Rule], survey: Survey, before: dict[str, Spell], errors: dict[str, Exception]
) -> tuple[dict[str, Spell], list[Event]]:
    by_terms: dict[str, dict[str, Spell]] = defaultdict(dict)
    for key, spell in before.items():
        by_terms[spell.terms][key] = spell
    current: dict[str, Spell] = {}
    found: list[Event] = []
    for rule in rules:
        own = by_terms.pop(terms_of(rule), {})
        try:
            with survey.apart():
                followed, changes = follow(rule, survey, own)
        except Exception as error:
            errors[_checking(rule.name)] = error
            followed, changes = own, []
        current |= followed
        found += changes
    # What is left began under a rule that has been removed, or now asks something else.
    found += [
        end(spell, "skipped", survey.now)
        for own in by_terms.values()
        for spell in own.values()
        if not spell.over
    ]
    beginnings = [event for event in found if event.is_failure]
    others = [event for event in found if not event.is_failure]
    return current, (survey.described(beginnings) if beginnings else []) + others
