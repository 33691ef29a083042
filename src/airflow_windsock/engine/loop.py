"""Runs the steps of one pass, from Airflow's tables to the channels, in the engine that holds the lease."""

import os
import socket
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from airflow_windsock.base.clock import LONG_AGO, Clock
from airflow_windsock.config import Config
from airflow_windsock.engine.alerting.runner import AlertRunner
from airflow_windsock.engine.channel_set import ChannelSet
from airflow_windsock.engine.collector import (
    BEHIND,
    LIST_DAGS_EVERY,
    SCAN_EVERY,
    Collector,
    OutcomeSourceFactory,
)
from airflow_windsock.engine.conditions.deadline_counter import DeadlineCounter
from airflow_windsock.engine.conditions.evaluator import ConditionEvaluator
from airflow_windsock.engine.conditions.live_facts import FactsCache
from airflow_windsock.engine.delivery import DeliveryWorker
from airflow_windsock.engine.heartbeat import Pinger
from airflow_windsock.engine.metrics.gauges import Gauges
from airflow_windsock.engine.pager_answers import PagerPoller
from airflow_windsock.engine.reports import Reporter
from airflow_windsock.engine.retention import Pruner
from airflow_windsock.engine.slack_sockets import SlackSockets
from airflow_windsock.engine.steps import Step, fault_of, scaled_period
from airflow_windsock.engine.totals import TotalsCounter
from airflow_windsock.notifiers.channel import Host
from airflow_windsock.store import arrivals, engine_seen, key_values
from airflow_windsock.store.key_values import EngineStatus
from airflow_windsock.store.leases import Lease

SAVE_STATUS_EVERY = timedelta(seconds=2)
DELIVER_EVERY = timedelta(seconds=1)
DAGS_LISTED_OFTEN = 500  # more are listed less often, so that it costs no more
LONGEST_WITHOUT_LISTING = timedelta(minutes=1)
LONGEST_BACKOFF = timedelta(seconds=4)  # of the steps that every notification waits for


class Engine:
    """Turns what Airflow records into notifications, a pass at a time, for as long as it holds the lease."""

    def __init__(
        self,
        lease: Lease,
        make_source: OutcomeSourceFactory,
        host: Host,
        clock: Clock,
        started_at: datetime,
        facts_cache: FactsCache | None = None,
        saved_configs: Sequence[Config] = (),
        outer_steps: Sequence[Step] = (),
    ) -> None:
        self._lease = lease
        self._clock = clock
        self._outer_steps = outer_steps  # which the caller runs after each pass
        self._active_since = clock()
        with lease.writing() as db:
            key_values.INSTALLED_AT.setdefault(db, started_at)
            status = key_values.ENGINE_STATUS.get(db) or EngineStatus("")
            name = f"{socket.gethostname()}:{os.getpid()}"
            self._status = replace(status, engine=name, revises=True, catching_up=True)
            key_values.ENGINE_STATUS.put(db, self._status)
            engine_seen.note(db, self._active_since)
        self._config = Config()
        self._collector = Collector(lease, make_source)
        self._evaluator = ConditionEvaluator(lease, facts_cache) if facts_cache else None
        self._alert_runner = AlertRunner(lease, clock)
        self.delivery_worker = DeliveryWorker(lease, ChannelSet(self._config, host, saved_configs), clock)
        self.slack_sockets = SlackSockets(lease, host, clock)
        self.pager_poller = PagerPoller(lease, host)
        self._pinger = Pinger()
        self._deadline_counter = DeadlineCounter(lease, facts_cache) if facts_cache else None
        self._totals_counter = TotalsCounter(lease)
        self._reporter = Reporter(lease)
        self._pruner = Pruner(lease)
        self._gauges = Gauges(lease, facts_cache) if facts_cache else None
        self._dag_ids: Collection[str] | None = None  # a listing that the alert runner has not seen

        # While one of these three fails, nobody is notified of a new failure.
        self.collecting = Step("collect events", SCAN_EVERY, LONGEST_BACKOFF)
        self.deciding = Step("decide on alerts", timedelta(0), LONGEST_BACKOFF)
        self.delivering = Step("start deliveries", DELIVER_EVERY, LONGEST_BACKOFF)
        self._listing = Step("list Airflow's DAGs", LIST_DAGS_EVERY, 8 * LIST_DAGS_EVERY)
        self._saving = Step("save the engine's status", SAVE_STATUS_EVERY)

    @property
    def steps(self) -> list[Step]:
        """Every step, in the order of a pass."""
        return [
            self.collecting,
            *([self._evaluator.step] if self._evaluator else []),
            self._listing,
            self.pager_poller.step,
            self.deciding,
            self.delivering,
            self.slack_sockets.step,
            self._pinger.step,
            *([self._deadline_counter.step] if self._deadline_counter else []),
            self._totals_counter.step,
            self._reporter.step,
            self._pruner.step,
            *(self._gauges.steps if self._gauges else []),
            *self._outer_steps,
        ]

    @property
    def unreadable_since(self) -> datetime | None:
        """The time since which every attempt to collect events has failed."""
        return self.collecting.failing_since

    @property
    def blocking_error(self) -> Exception | None:
        """The error, if any, that keeps everybody from being notified of a new failure."""
        steps = (self.collecting, self.deciding, self.delivering, self._saving)
        return next((step.errors[step.action] for step in steps if step.action in step.errors), None)

    @property
    def unchecked_rules(self) -> Mapping[str, Exception]:
        """The condition rules that could not be checked, by name, each with its error."""
        return self._evaluator.unchecked_rules if self._evaluator else {}

    def tick(self, config: Config, config_problem: str | None = None) -> None:
        """Runs each step that is due. One that fails keeps its fault, and the others go on.

        Raises if the lease is lost, or if the store cannot be asked for new snapshots.
        """
        self._configure(config)
        collected = self._collect_events()  # snapshots, Airflow's tables -> reconciler -> events
        if collected:
            if self._evaluator:
                # Airflow's state -> conditions -> events
                self._evaluator.poll(config, self._clock(), self._collector.dag_count)
            self._list_dags()
        self.pager_poller.follow(config, self._clock())  # PagerDuty -> actions, read in a thread of its own
        decided = self._decide(collected)  # events -> tracker -> alerts -> dispatcher -> outbox
        self.delivering.run(self._clock(), self.delivery_worker.start_sends)  # outbox -> channels
        self.slack_sockets.follow(config, self._clock())  # Slack -> actions, in threads of their own
        if collected and decided:
            self._finish_pass()  # heartbeat, daily totals, reports, retention, metrics
        self._saving.run(self._clock(), lambda: self._save_status(config_problem))

    def _configure(self, config: Config) -> None:
        if config is not self._config:
            self.delivery_worker.channel_set = self.delivery_worker.channel_set.edited(config)
            self._config = config

    def _collect_events(self) -> bool:
        now = self._clock()
        if not self.collecting.is_due(now):
            self._look_for_arrivals()
        self._alert_runner.has_actions |= self.collecting.is_due(now)
        return self.collecting.run(
            now,
            lambda: self._collector.collect(
                now, error_text=self._config.error_text, log_lines=self._config.log_lines
            ),
        )

    def _look_for_arrivals(self) -> None:
        """Asks for snapshots and actions. While nothing is due, a tick makes no other query."""
        with self._lease.store.reading() as db:
            arrived = arrivals.read(db)
        self._alert_runner.has_actions |= arrived.has_actions
        if self._collector.has_more(arrived.newest_snapshot):
            self.collecting.hurry()

    def _list_dags(self) -> None:
        now = self._clock()
        if self._collector.is_caught_up(now):
            self._listing.run(now, lambda: self._read_dag_ids(now))

    def _read_dag_ids(self, now: datetime) -> None:
        self._dag_ids = self._collector.list_dags(now)
        share = len(self._dag_ids) / DAGS_LISTED_OFTEN
        self._listing.period = scaled_period(LIST_DAGS_EVERY, LONGEST_WITHOUT_LISTING, share)

    def _decide(self, collected: bool) -> bool:
        self._alert_runner.has_backlog |= collected
        return self.deciding.run(self._clock(), self._count_and_notify)

    def _count_and_notify(self) -> None:
        dag_ids, self._dag_ids = self._dag_ids, None
        if self._alert_runner.decide(self.delivery_worker.channel_set, self._collector, dag_ids):
            self.delivering.hurry()

    def _finish_pass(self) -> None:
        """Runs the steps that no notification waits for."""
        config, now, counted_until = self._config, self._clock(), self._alert_runner.counted_until
        self._status = replace(
            self._status,
            passed_at=now,
            known_until=self._status.known_until if counted_until == LONG_AGO else counted_until,
            # After that long the lag tells, and a clock that is ahead must not keep this set.
            catching_up=counted_until < self._active_since <= now < self._active_since + BEHIND,
        )
        if self._is_healthy(now):
            self._pinger.ping(config.heartbeat, now)
        if self._deadline_counter:
            self._deadline_counter.count(config, now, counted_until)
        self._totals_counter.count(now)
        self._reporter.send_due(self.delivery_worker.channel_set, now, counted_until)
        self._pruner.prune(config.retention, now, counted_until)
        if self._gauges:
            self._gauges.update(config.metrics, now)

    def _is_healthy(self, now: datetime) -> bool:
        since = self._evaluator.step.failing_since if self._evaluator and self.unchecked_rules else None
        return not self.blocking_error and (since is None or now - since < self._config.self_alert.after)

    def _save_status(self, config_problem: str | None) -> None:
        rules, fault = len(self._config.rules), fault_of(self.steps)
        status = replace(self._status, rules=rules, fault=fault, config_problem=config_problem)
        with self._lease.writing() as db:
            key_values.ENGINE_STATUS.put(db, status)
            engine_seen.note(db, self._clock())
