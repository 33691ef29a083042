"""One pass of the engine that holds the lease."""

import logging
import os
import socket
from dataclasses import replace
from datetime import datetime, timedelta

from airflow_windsock import faults
from airflow_windsock.alerts.tracker import LONG_AGO
from airflow_windsock.clock import Clock, Every
from airflow_windsock.config import Config
from airflow_windsock.engine.addressing import Directory
from airflow_windsock.engine.collector import Collector, SourceFactory
from airflow_windsock.engine.decider import Decider
from airflow_windsock.engine.delivery import Courier
from airflow_windsock.engine.gauges import Gauges
from airflow_windsock.engine.heartbeat import Pinger
from airflow_windsock.engine.lookout import Lookout
from airflow_windsock.engine.reports import Reporter
from airflow_windsock.listeners.survey import Surveyor
from airflow_windsock.notifiers.channel import Host
from airflow_windsock.store import notes, pruning, revisions
from airflow_windsock.store.lease import LeaseLostError, Tenure
from airflow_windsock.store.notes import Pulse

log = logging.getLogger(__name__)

REPORT_EVERY = timedelta(seconds=2)
DISPATCH_EVERY = timedelta(seconds=1)
PRUNE_EVERY = timedelta(minutes=10)
# Messages wait for the end of a backlog, so that it is told folded, but not for longer than this.
LONGEST_CATCH_UP = timedelta(seconds=30)
BEHIND = timedelta(minutes=1)


class Engine:
    def __init__(
        self,
        tenure: Tenure,
        make_source: SourceFactory,
        host: Host,
        clock: Clock,
        started_at: datetime,
        surveyor: Surveyor | None = None,
    ) -> None:
        self._tenure = tenure
        self._host = host
        self._clock = clock
        with tenure.writing() as db:
            notes.INSTALLED_AT.setdefault(db, started_at)
            pulse = notes.PULSE.get(db) or Pulse("")
            revisions.revise_all(db)
        self._pulse = replace(pulse, engine=f"{socket.gethostname()}:{os.getpid()}", revises=True)
        self._collector = Collector(tenure, make_source)
        self._lookout = Lookout(tenure, surveyor) if surveyor else None
        self._gauges = Gauges(tenure, surveyor) if surveyor else None
        self._decider: Decider | None = None
        self.courier = Courier(tenure, Directory(Config(), host), clock)
        self.blind_since: datetime | None = None  # every attempt to collect has failed since
        self._pinger = Pinger()
        self._reporter = Reporter(tenure)
        self._fault: str | None = None
        self._told_at = clock()
        self._reports, self._dispatches = Every(REPORT_EVERY), Every(DISPATCH_EVERY)
        self._prunings = Every(PRUNE_EVERY)

    def tick(self, config: Config, config_problem: str | None = None) -> None:
        """Does what is due. Raises if the store fails; the next tick then starts from what is stored."""
        if config is not self.courier.directory.config:
            self.courier.directory = Directory(config, self._host)
        collected = self._collector.is_due(self._clock()) and self._collect(config)
        try:
            told = self._decide(collected)
        except BaseException:
            self._decider = None
            raise
        now = self._clock()
        if told or self._dispatches.is_due(now):
            self._dispatches.done(now)
            self.courier.dispatch()
        if collected:
            self._pulse = replace(self._pulse, passed_at=now, known_until=self._collector.known_until)
            self._pinger.ping(config.heartbeat, now)
            self._reporter.send_due(self.courier.directory, now, self._collector.known_until or LONG_AGO)
            self._prune(config.retention, now)
            if self._gauges:
                self._gauges.update(config.metrics, now)
        self._report(config, config_problem, now)

    def _collect(self, config: Config) -> bool:
        """Airflow's database may be unreadable while the store is not, and what is owed still goes out."""
        try:
            self._collector.collect(self._clock(), error_text=config.error_text)
        except LeaseLostError:
            raise
        except Exception as error:
            if (fault := faults.describe(error)) != self._fault:
                log.error("Cannot collect events: %s\n%s", fault, faults.place(error))
            self._fault, self.blind_since = fault, self.blind_since or self._clock()
            return False
        self.blind_since = None
        if self._lookout:
            self._lookout.look(config, self._clock())
        self._fault = self._lookout.fault if self._lookout else None
        return True

    def _decide(self, collected: bool) -> bool:
        now, known_until = self._clock(), self._collector.known_until or LONG_AGO
        fresh = self._decider is None or self._decider.directory is not self.courier.directory
        if self._decider is None or fresh:
            self._decider = Decider(self._tenure, self.courier.directory, now)
        self._decider.obey(now)
        while (collected or fresh) and self._decider.count(now, known_until):
            pass
        caught_up = now - known_until < BEHIND
        if collected:
            self._decider.amend([each.snapshot for each in self._collector.late], now)
            if caught_up and (dag_ids := self._collector.list_dags(now)) is not None:
                self._decider.close_outside(dag_ids, now)
                with self._tenure.writing() as db:
                    revisions.remove_unlisted(db)
        if not caught_up and now - self._told_at < LONGEST_CATCH_UP:
            return False
        self._told_at = now
        return self._decider.tell(now, known_until)

    def _prune(self, retention: timedelta, now: datetime) -> None:
        known_until = self._collector.known_until
        if known_until and self._prunings.is_due(now):
            with self._tenure.writing() as db:
                if not pruning.prune(db, known_until - max(retention, pruning.SHORTEST_RETENTION)):
                    self._prunings.done(now)

    def _report(self, config: Config, config_problem: str | None, now: datetime) -> None:
        if self._reports.is_due(now):
            self._reports.done(now)
            fault = self._fault or (self._gauges.fault if self._gauges else None)
            pulse = replace(self._pulse, rules=len(config.rules), fault=fault, config_problem=config_problem)
            with self._tenure.writing() as db:
                notes.PULSE.put(db, pulse)
