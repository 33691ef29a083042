"""`DeadlineCounter` records which deadlines were met and which were missed."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from airflow_windsock.alerts.conditions.deadline_results import LATE, DeadlineResult, concerns, result_of
from airflow_windsock.alerts.conditions.first_seen import FirstSeen
from airflow_windsock.alerts.conditions.kinds import KINDS
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.config import Config
from airflow_windsock.engine.conditions.live_facts import FactsCache, Poll
from airflow_windsock.engine.steps import Step
from airflow_windsock.model.events import Event
from airflow_windsock.store import deadlines, events, occurrences
from airflow_windsock.store.key_values import DEADLINES_SEQ
from airflow_windsock.store.leases import Lease

COUNT_EVERY = timedelta(seconds=15)
LONGEST_BACKOFF = timedelta(minutes=5)
BATCH = 2000  # events


class DeadlineCounter:
    """The engine's step that follows the stored events, and judges each against its run's deadline.

    A success is judged by its own time, so a run that was late during an outage of Windsock counts as missed.
    """

    def __init__(self, lease: Lease, facts_cache: FactsCache) -> None:
        self.step = Step("count deadlines", COUNT_EVERY, LONGEST_BACKOFF)
        self._lease = lease
        self._facts_cache = facts_cache
        with lease.writing() as db:
            DEADLINES_SEQ.setdefault(db, 0)

    def count(self, config: Config, now: datetime, known_until: datetime) -> None:
        rules = [rule for rule in config.rules if rule.when in LATE]
        self.step.run(now, lambda: self._count(rules, known_until))

    def _count(self, rules: Sequence[Rule], known_until: datetime) -> None:
        with self._lease.store.reading() as db:
            uptime, log = occurrences.POLLING_UPTIME.get(db), occurrences.FAILURE_LOG.get(db)
            if uptime is None or (rules and log is None):
                return  # the conditions have yet to be checked
            first_seen = FirstSeen(occurrences.FIRST_SEEN.get(db) or {}) if rules else FirstSeen({})
            seq = DEADLINES_SEQ.get(db) or 0
            # Until the conditions are checked after a deadline, another run may still miss it.
            passed = min(uptime.polled_at, known_until)
            kinds = {"condition", *(KINDS[rule.when].scope for rule in rules)} if rules else set()
            # No miss was recorded before there was a deadline rule, so no earlier success counts.
            batch = events.following(db, seq, kinds, log.since if log else passed, BATCH)
            if batch.seq == seq and not deadlines.any_to_count(db, passed):
                return
        pairs = [(rule, event) for _, event in batch.events for rule in rules if concerns(rule, event)]
        poll = Poll(
            uptime=uptime, first_seen=first_seen, installed_at=passed, occurrences=[each for _, each in pairs]
        )
        results = self._judge(pairs, poll) if pairs else []
        with self._lease.writing() as db:
            deadlines.record(db, results)
            DEADLINES_SEQ.put(db, batch.seq)
            if batch.is_last:
                deadlines.count_passed(db, passed)
            if not batch.is_last or deadlines.any_to_count(db, passed):
                self.step.hurry()

    def _judge(self, pairs: Sequence[tuple[Rule, Event]], poll: Poll) -> list[DeadlineResult]:
        with self._facts_cache.read_facts(poll) as facts:
            return [result for rule, event in pairs if (result := result_of(rule, event, facts))]
