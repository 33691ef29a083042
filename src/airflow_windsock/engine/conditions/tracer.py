"""`CauseTracer` is the part of a poll that follows dependencies, for what messages and pages say of causes.

It creates no event, so it can neither send nor repeat a notification.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.conditions import causes
from airflow_windsock.alerts.conditions.causes import AtRiskByFailure, DagForecast
from airflow_windsock.alerts.conditions.facts import Facts
from airflow_windsock.alerts.conditions.occurrences import Occurrence, Occurrences
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.store import events, occurrences

TRACE_EVERY = timedelta(seconds=15)  # a new occurrence or failure is traced at once
MOST_TRACED = 200  # occurrences, the newest, so that an outage of all DAGs does not slow each poll
FAILURE_LASTS = timedelta(days=1)  # how long a failure that puts nothing at risk is looked at again


@dataclass(frozen=True)
class Traced:
    at_risk: AtRiskByFailure
    forecasts: dict[str, dict[str, DagForecast]]  # by rule and DAG


class CauseTracer:
    def __init__(self) -> None:
        self._seq: int | None = None  # of the last event that was looked at
        self._failed_at: dict[str, datetime] = {}  # by DAG
        self._unrelated: set[str] = set()  # the DAGs that the last trace found upstream of no deadline
        self._has_new_failure = False
        self._traced_at: datetime | None = None
        self._latest: Traced | None = None
        self._stored: Traced | None = None

    def note_failures(self, db: Connection, now: datetime) -> bool:
        """Reads new failures. Returns whether one that may be upstream of a deadline waits to be traced."""
        seq = events.last_seq(db)
        if self._seq is None:
            failing = {
                *(occurrences.AT_RISK.get(db) or {}),
                *events.dags_failed(db, since=now - FAILURE_LASTS),
            }
        else:
            failing = events.dags_failed(db, after_seq=self._seq) if seq != self._seq else set()
        self._seq = seq
        self._failed_at |= dict.fromkeys(failing, now)
        self._has_new_failure |= not self._unrelated.issuperset(failing)
        return self._has_new_failure

    def trace(
        self, rules: Sequence[Rule], facts: Facts, before: Occurrences, current: Occurrences
    ) -> dict[str, Occurrence]:
        """Returns the occurrences whose chain has changed, and notes what failures put at risk."""
        is_due = self._traced_at is None or abs(facts.now - self._traced_at) >= TRACE_EVERY
        has_new_failure, self._has_new_failure = self._has_new_failure, False
        if is_due or has_new_failure:
            self._traced_at = facts.now
            forecasting = (rule for rule in rules if rule.when == "dag_at_risk")
            forecasts = {rule.name: causes.next_forecasts(rule, facts) for rule in forecasting}
            self._latest = Traced(self._at_risk(rules, facts), forecasts)
        wanted = [
            (key, each.event)
            for key, each in current.items()
            if not each.over and causes.has_chain(each.event)
            if is_due or has_new_failure or each is not before.get(key)
        ]
        newest = dict(sorted(wanted, key=lambda item: item[1].at)[-MOST_TRACED:])
        found = causes.chains(newest, facts) if newest else {}
        return {key: replace(current[key], chain=it) for key, it in found.items() if it != current[key].chain}

    def save(self, db: Connection) -> None:
        if self._latest and self._latest != self._stored:
            occurrences.AT_RISK.put(db, self._latest.at_risk)
            occurrences.FORECASTS.put(db, self._latest.forecasts)
            self._stored = self._latest

    def forget_stored(self) -> None:
        """Makes the next `save` write, for when a commit may have failed."""
        self._stored = None

    def _at_risk(self, rules: Sequence[Rule], facts: Facts) -> AtRiskByFailure:
        deadlines = [rule for rule in rules if rule.when in causes.RUN_DEADLINES]
        if not deadlines:
            return {}
        upstream = causes.upstream_of_deadlines(deadlines, facts)
        self._unrelated = facts.dags.keys() - upstream
        failing = upstream & self._failed_at.keys()
        found = causes.put_at_risk(deadlines, facts, failing) if failing else {}
        self._failed_at = {
            id_: at for id_, at in self._failed_at.items() if id_ in found or facts.now - at < FAILURE_LASTS
        }
        return found
