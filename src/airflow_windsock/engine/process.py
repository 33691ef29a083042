"""Runs an engine's process, which stands by, takes the lease when it is free, and works until stopped."""

import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from threading import Event as Signal
from threading import Thread

from airflow_windsock.base import gc_tuning, safe_errors
from airflow_windsock.base.clock import Clock, wall_clock
from airflow_windsock.config import Config, ConfigError
from airflow_windsock.engine import supervisor
from airflow_windsock.engine.conditions.live_facts import FactsCache
from airflow_windsock.engine.config_reporter import ConfigReporter
from airflow_windsock.engine.jobs.runner import JobRunner
from airflow_windsock.engine.log_setup import set_up_logging
from airflow_windsock.engine.loop import Engine
from airflow_windsock.engine.self_alert import faults
from airflow_windsock.engine.self_alert.monitor import Monitor
from airflow_windsock.engine.watchdog import exit_on_hang
from airflow_windsock.host import settings
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.installation import NO_RULES, Installation
from airflow_windsock.reconciler.scanning import Reconciler
from airflow_windsock.reconciler.task_logs.client import Logs
from airflow_windsock.services.config_files import problem_of
from airflow_windsock.store import engine_seen
from airflow_windsock.store.leases import LeaderElector, Lease, LeaseLostError

log = logging.getLogger(__name__)

TICK = 0.25
STAND_BY = 1
CHECK_HEALTH_EVERY = 5
RENEW_EVERY = 1.5
LONGEST_TICK = 120  # an engine that is stuck for longer lets its lease lapse
# Then the lease is given up. It is well over `LONGEST_CATCH_UP`, or waiting messages would never go out.
LONGEST_UNREADABLE = timedelta(minutes=1)
STAND_BACK = 3  # seconds of pause after giving up the lease, so that each standby can try for it first
FINISH_SENDS = 4  # the supervisor kills after five seconds
NEW_STORE_OVERLAP = timedelta(seconds=30)  # what the last store may not have notified anyone of


def run(
    installation: Installation,
    parent: int | None = None,
    started_at: datetime | None = None,
    component: int | None = None,
) -> None:
    """Runs until SIGINT or SIGTERM, or until the parent is gone. A new install begins at `started_at`.

    With a `component`, the parent is that process's supervisor, and is replaced if it alone ends.
    """
    started_at = started_at or wall_clock()
    process = Process(installation, started_at)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: process.stop())
    if parent:
        Thread(target=_stop_with_parent, args=[parent, component, started_at, process], daemon=True).start()
    exit_on_hang(process.idle_seconds)
    metadata = Metadata.of_airflow()
    set_up_logging()
    gc_tuning.collect_seldom()
    Thread(target=process.monitor_health, name="self-alert", daemon=True).start()
    process.run(metadata)


class _UnreadableError(Exception):
    """This engine cannot read Airflow. Another may be able to, if the cause is a local password or route."""


class Process:
    """Competes for the lease, runs an `Engine` while it holds it, and reports its health to the monitor."""

    def __init__(
        self,
        installation: Installation,
        started_at: datetime,
        clock: Clock = wall_clock,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._stopping = False  # not an Event, whose lock a signal handler could find taken
        self._installation = installation
        self._clock = clock
        self._sleep = sleep
        self._logs = Logs()
        self._config_reporter = ConfigReporter(installation)
        self._unnotified_from = started_at  # where a store that is new begins
        self._saved_text: str | None = None
        self._store_fault, self._pass_fault, self._config_fault = (
            safe_errors.FaultLog(log.error) for _ in range(3)
        )
        self._ticked_at = self._upgrading_at = time.monotonic()
        self.monitor = Monitor(settings, clock, settings.airflow_home() / ".windsock-outage")

    def stop(self) -> None:
        self._stopping = True

    def idle_seconds(self) -> float:
        """Returns the time since the loop last ran. A migration of the store counts as progress."""
        if self.monitor.store and self.monitor.store.is_upgrading:
            self._upgrading_at = time.monotonic()
        return time.monotonic() - max(self._ticked_at, self._upgrading_at)

    def monitor_health(self) -> None:
        """Runs the self-alert's checks. It needs a thread of its own, to go on while the loop hangs."""
        while not self._stopping:
            time.sleep(CHECK_HEALTH_EVERY)
            idle = time.monotonic() - self._ticked_at
            self.monitor.check(hung_for=timedelta(seconds=idle) if idle >= LONGEST_TICK else None)

    def run(self, metadata: Metadata) -> None:
        elector = None
        while not self._stopping:
            pause, self._ticked_at = STAND_BY, time.monotonic()
            try:
                self._config()  # without rules that it can trust, an engine leaves the lease to others
                if elector is None or elector.store is not self._installation.store():
                    elector = LeaderElector(self._installation.store())
                lease = elector.try_acquire()
                self._store_fault.note(None)
                if lease:
                    self._serve(lease, metadata)
                else:
                    self.monitor.note_standby()
                    self._note_covered()
            except LeaseLostError:
                log.warning("Another engine has taken over; this one stands by.")
            except _UnreadableError:
                log.warning("This engine cannot collect events, so it offers the lease to the others.")
                pause = STAND_BACK
            except ConfigError as error:
                self._store_fault.note(f"The engine waits for a configuration that it can use:\n{error}")
            except Exception as error:
                self._store_fault.note(f"The engine cannot work: {safe_errors.describe(error)}")
                self._note_failure(error)
            if not self._stopping:
                self._sleep(pause)

    def _serve(self, lease: Lease, metadata: Metadata) -> None:
        log.info("This engine is now the active one, on the store %s.", lease.store)
        self._ticked_at = time.monotonic()
        self._saved_text = None  # the store may be new, or hold an older file's
        over = Signal()
        for keep_up in (self._renew_lease, self._show_running):
            Thread(target=keep_up, args=[lease, over], daemon=True).start()
        engine, jobs = None, JobRunner(lease, self._installation.search.named)
        facts_cache = FactsCache(metadata)
        reconciler = partial(
            Reconciler,
            metadata,
            logs=self._logs,
            takes_log_lines=self._takes_log_lines,
            graphs=facts_cache.graphs,
        )
        try:
            self.monitor.note_start(lease)
            engine = Engine(
                lease,
                reconciler,
                settings,
                self._clock,
                self._unnotified_from,
                facts_cache,
                self._installation.saved_configs(),
                [jobs.step],
            )
            while not self._stopping and lease.store is self._installation.store():
                self._sleep(self._tick(engine, jobs))
                if engine.unreadable_since and self._clock() - engine.unreadable_since >= LONGEST_UNREADABLE:
                    raise _UnreadableError
        finally:
            jobs.stop()
            if engine:
                engine.slack_sockets.stop()
                engine.delivery_worker.stop()
                engine.delivery_worker.wait(FINISH_SENDS)
            if self._stopping:
                self.monitor.note_stop(lease)
            over.set()
            with suppress(Exception):  # else the lease lapses
                lease.release()

    def _takes_log_lines(self) -> bool:
        return self.monitor.config.error_text and self.monitor.config.log_lines

    def _tick(self, engine: Engine, jobs: JobRunner) -> float:
        """Runs one pass, and returns how long to sleep."""
        self._ticked_at = time.monotonic()
        try:
            config = self._config()
            engine.tick(config, self._config_problem(config))
            jobs.poll(self._clock())
        except (LeaseLostError, ConfigError):
            raise
        except Exception as error:
            self._pass_fault.note(
                f"The engine's pass failed: {safe_errors.describe(error)}", safe_errors.place(error)
            )
            self._note_failure(error)
            return STAND_BY
        self._pass_fault.note(None)
        self._note_health(engine)
        if not engine.deciding.fault:
            self._note_covered()
        return TICK

    def _note_health(self, engine: Engine) -> None:
        if error := engine.blocking_error:
            self._note_failure(error)
        elif unchecked := engine.unchecked_rules:
            error, error_text = next(iter(unchecked.values())), self.monitor.config.error_text
            self.monitor.note_pass(faults.of_error(error, error_text=error_text, rules=unchecked))
        else:
            self.monitor.note_pass()

    def _note_failure(self, error: Exception) -> None:
        self.monitor.note_fault(faults.of_error(error, error_text=self.monitor.config.error_text))

    def _note_covered(self) -> None:
        """Advances the time at which a new store would begin, so that losing this one repeats little."""
        self._unnotified_from = max(self._unnotified_from, self._clock() - NEW_STORE_OVERLAP)

    def _renew_lease(self, lease: Lease, over: Signal) -> None:
        """Renews the lease in the background, since a pass can take longer than the lease lasts."""
        while not over.wait(RENEW_EVERY):
            if time.monotonic() - self._ticked_at < LONGEST_TICK:
                with suppress(Exception):  # the next pass meets the same fault, and reports it
                    lease.renew()

    def _show_running(self, lease: Lease, over: Signal) -> None:
        """Tells readers that the engine runs during a slow pass, without waiting for the lease's lock."""
        while not over.wait(RENEW_EVERY):
            if RENEW_EVERY < time.monotonic() - self._ticked_at < LONGEST_TICK:
                with suppress(Exception), lease.store.writing() as db:
                    engine_seen.note(db, self._clock())

    def _config(self) -> Config:
        with suppress(Exception):  # the monitor needs the configuration most where there is no store
            self.monitor.store = self._installation.store()
        with suppress(Exception):  # whatever else needs the store reports its fault
            self._config_reporter.exchange(self._clock())
        config, file = self._installation.config(), self._installation.file
        self.monitor.config = config
        if file.problem is None and file.text is not None and file.text != self._saved_text:
            self._installation.save_config(file.text)
            self._saved_text = file.text
            log.info("Read %s. Rules: %d.", file.path, len(config.rules))
        self._config_fault.note(self._config_problem(config))
        return config

    def _config_problem(self, config: Config) -> str | None:
        file, elsewhere = self._installation.file, self._config_reporter.elsewhere
        problem = problem_of(elsewhere) if file.absent and elsewhere else file.problem
        if problem is None:
            return None
        effect = (
            "Events are recorded and nobody is notified."
            if config is NO_RULES
            else "The last good rules run."
        )
        return f"{problem}\n{effect}"


def _stop_with_parent(parent: int, component: int | None, started_at: datetime, process: Process) -> None:
    if component:
        supervisor.wait_and_replace(parent, component, started_at.timestamp())
    while os.getppid() == parent:
        time.sleep(TICK)
    process.stop()
    time.sleep(FINISH_SENDS + 1)  # nobody is left to kill an engine that hangs
    os._exit(1)
