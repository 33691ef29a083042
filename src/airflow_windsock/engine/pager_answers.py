"""Acknowledges and closes the alerts that people have acknowledged and resolved in PagerDuty."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from threading import Thread as Worker

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.conditions.kinds import DEADLINES
from airflow_windsock.alerts.dispatch.threads import Thread
from airflow_windsock.alerts.silences import CLOCK_SKEW
from airflow_windsock.alerts.tracker import NEW_DEADLINE_AFTER
from airflow_windsock.base.suggestions import quoted
from airflow_windsock.config import Config
from airflow_windsock.engine.steps import PartialError, Step
from airflow_windsock.notifiers.channel import DeliveryError, Host
from airflow_windsock.notifiers.pagerduty import PagerDutyChannel, PagerDutySettings
from airflow_windsock.notifiers.pagerduty_log import POLL_EVERY, LogReader, PagerAnswer, RestApi
from airflow_windsock.services import operations
from airflow_windsock.store import actions
from airflow_windsock.store.leases import Lease
from airflow_windsock.store.queries import alert_records, paged_threads
from airflow_windsock.store.queries.alert_records import AlertRecord
from airflow_windsock.wording.text import line

_CHANNEL = PagerDutyChannel.name
_THREAD_ID = re.compile("[0-9a-f]{32}")  # other senders' keys are any text
_SUFFIX = " (PagerDuty)"


class PagerPoller:
    """Polls PagerDuty in a thread, so that the pass never waits for it, and stores its answers as actions."""

    def __init__(self, lease: Lease, host: Host) -> None:
        self.step = Step("take PagerDuty's answers", timedelta(seconds=1), POLL_EVERY)
        self._lease = lease
        self._host = host
        self._worker = Worker()
        self._polled_at: datetime | None = None
        self._held: list[PagerAnswer] = []  # until their alert opens again, or its thread ends
        self._errors: Mapping[str, Exception] = {}
        # The worker has these to itself while it runs.
        self._answers: list[PagerAnswer] = []
        self._readers: dict[RestApi, LogReader] = {}
        self._rate_limits: dict[RestApi, tuple[datetime, DeliveryError]] = {}

    def follow(self, config: Config, now: datetime) -> None:
        self.step.run(now, lambda: self._follow(config, now))

    def wait(self, seconds: float) -> None:
        if self._worker.is_alive():
            self._worker.join(seconds)

    def _follow(self, config: Config, now: datetime) -> None:
        if not self._worker.is_alive():
            is_due = not (self._polled_at and self._polled_at <= now < self._polled_at + POLL_EVERY)
            if self._answers or (self._held and is_due):
                self._store_answers()
            if is_due:
                self._start_poll(config, now)
        if errors := self._errors:
            raise PartialError(errors)

    def _start_poll(self, config: Config, now: datetime) -> None:
        self._polled_at = now
        channels = {
            name: PagerDutyChannel(settings, self._host)
            for name, receiver in config.receivers.items()
            if isinstance(settings := receiver.channels.get(_CHANNEL), PagerDutySettings)
            and settings.has_api_key
        }
        paged_at: dict[str, datetime] = {}
        if channels:
            with self._lease.store.reading() as db:
                paged_at = paged_threads.first_paged_at(db, _CHANNEL)
        if paged := {name: (each, paged_at[name]) for name, each in channels.items() if name in paged_at}:
            self._worker = Worker(target=self._poll, args=[paged, now], name="pagerduty", daemon=True)
            self._worker.start()
        else:
            self._errors = {}

    def _poll(self, paged: Mapping[str, tuple[PagerDutyChannel, datetime]], now: datetime) -> None:
        """Reads the log once for each key, however many receivers share it."""
        errors: dict[str, Exception] = {}
        oldest: dict[RestApi, tuple[str, datetime]] = {}
        for receiver, (channel, at) in sorted(paged.items(), key=lambda each: each[1][1]):
            try:
                oldest.setdefault(channel.rest_api(), (receiver, at))
            except Exception as error:
                errors[_action(receiver)] = error
        for api, (receiver, at) in oldest.items():
            try:
                self._read(api, at, now)
            except Exception as error:
                errors[_action(receiver)] = error
        self._errors = errors

    def _read(self, api: RestApi, paged_at: datetime, now: datetime) -> None:
        if limited := self._rate_limits.get(api):
            since, refusal = limited
            if 0 <= (now - since).total_seconds() < (refusal.retry_after or 0):
                raise refusal
        try:
            for answer in self._readers.setdefault(api, LogReader(api)).read(paged_at, now):
                if _THREAD_ID.fullmatch(answer.dedup_key):
                    self._answers.append(answer)
        except DeliveryError as error:
            self._rate_limits[api] = now, error
            raise

    def _store_answers(self) -> None:
        answers, held = sorted([*self._held, *self._answers], key=lambda answer: answer.at), []
        with self._lease.writing() as db:
            threads = paged_threads.live(db, {answer.dedup_key for answer in answers})
            for answer in answers:
                thread = threads.get(answer.dedup_key)
                alert = alert_records.get(db, int(thread.heading.alert_id)) if thread else None
                if thread is None or alert is None:
                    continue
                if alert.closed_at:
                    # An acknowledgement holds for a relapse within `settle`, as one in Windsock does.
                    held += [answer] if answer.verb == "ack" else []
                elif not (_is_stored(db, answer, alert) or _is_outdated(db, answer, thread, alert)):
                    operations.request(db, answer.verb, alert.id, _author(answer), "", answer.at)
        self._held, self._answers = held, []


def _is_stored(db: Connection, answer: PagerAnswer, alert: AlertRecord) -> bool:
    """Returns whether the answer was taken before, as by the last engine."""
    stored = (action for action, _ in actions.on_alert(db, alert.id))
    return any((each.verb, each.at) == (answer.verb, answer.at) for each in stored)


def _is_outdated(db: Connection, answer: PagerAnswer, thread: Thread, alert: AlertRecord) -> bool:
    """Returns whether something has failed that the person cannot have meant, and that must not be hidden."""
    if answer.verb == "ack":
        return alert.when in DEADLINES and alert.last_event_at - answer.at >= NEW_DEADLINE_AFTER
    return (
        alert.opened_at > answer.at + CLOCK_SKEW
        or thread.news_at is not None
        or paged_threads.has_new_problem_since(db, thread.id, _CHANNEL, answer.at)
    )


def _author(answer: PagerAnswer) -> str:
    name = line(answer.person, operations.MAX_AUTHOR - len(_SUFFIX))
    return ("".join(filter(str.isprintable, name)) or "Somebody") + _SUFFIX


def _action(receiver: str) -> str:
    return f"read PagerDuty's answers for receiver {quoted(receiver)}"
