"""Records who was notified of a run's failure, so that its missed deadline does not notify them again."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import get_args

from airflow_windsock.alerts.conditions.kinds import DEADLINES
from airflow_windsock.alerts.conditions.violations import may_match
from airflow_windsock.alerts.recovery import CONDITION, TrackedFailure
from airflow_windsock.alerts.rules import Rule, Severity
from airflow_windsock.model.events import Event

MARGIN = timedelta(days=7)  # covers `by`, a task's `sla`, and an engine that is down at the deadline
EXPIRE_EVERY = timedelta(hours=1)

# By DAG and run: when a receiver was last added, and each receiver's highest severity.
Notifications = dict[str, dict[str, tuple[datetime, dict[str, Severity]]]]

_rank = get_args(Severity).index


class NotifiedFailures:
    def __init__(self, rules: Iterable[Rule]) -> None:
        self.notifications: Notifications = {}
        self.changed = False
        self._rules = [rule for rule in rules if rule.when in DEADLINES]
        self._kept_for = max((rule.condition.limit for rule in self._rules), default=timedelta(0)) + MARGIN
        self._expired_at: datetime | None = None

    def add(self, receiver: str, severity: Severity, events: Iterable[Event], now: datetime) -> None:
        for event in filter(self._may_miss_a_deadline, events):
            self._expire(now)
            runs = self.notifications.setdefault(event.dag_id, {})
            _, receivers = runs.get(event.run_id, (now, {}))
            if receiver not in receivers or _rank(receivers[receiver]) < _rank(severity):
                runs[event.run_id], self.changed = (now, receivers | {receiver: severity}), True

    def forget(self, recovered: TrackedFailure) -> None:
        """Drops the run of a resolved failure, since its receivers no longer expect it to be late."""
        (run_id, _), (_, index, _) = recovered.run, recovered.recovery_key
        runs = self.notifications.get(recovered.dag_id, {})
        if index != CONDITION and run_id in runs:
            del runs[run_id]
            self.changed = True

    def forget_for(self, receiver: str, events: Iterable[Event]) -> None:
        """Drops these failures for one receiver, such as a pager whose incident has been resolved."""
        for event in events:
            _, receivers = self.notifications.get(event.dag_id, {}).get(event.run_id, (None, {}))
            if event.kind != "condition" and receiver in receivers:
                del receivers[receiver]
                self.changed = True

    def covers(self, receiver: str, severity: Severity, event: Event) -> bool:
        """Returns whether the receiver knows of a missed deadline's cause, at this severity or higher."""
        if not event.context.failed_at:
            return False
        _, receivers = self.notifications.get(event.dag_id, {}).get(event.run_id, (None, {}))
        return receiver in receivers and _rank(receivers[receiver]) >= _rank(severity)

    def _may_miss_a_deadline(self, event: Event) -> bool:
        is_final_failure = event.kind != "condition" and event.state == "failed"
        return is_final_failure and any(may_match(rule, "dag_id", event.dag_id) for rule in self._rules)

    def _expire(self, now: datetime) -> None:
        if self._expired_at and now - self._expired_at < EXPIRE_EVERY:
            return
        self._expired_at = now
        self.notifications = {
            dag_id: kept
            for dag_id, runs in self.notifications.items()
            if (kept := {run_id: each for run_id, each in runs.items() if now - each[0] < self._kept_for})
        }
