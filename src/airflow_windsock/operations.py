"""What people do to alerts and silences, with its checks and limits. Every front end goes through here."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.changes import Alert
from airflow_windsock.alerts.matching import AlertLabel, Matcher
from airflow_windsock.alerts.policy import Policy
from airflow_windsock.alerts.silences import Alerted, Hush, Silence
from airflow_windsock.config.fields import possible_globs
from airflow_windsock.durations import format_duration
from airflow_windsock.events import Event
from airflow_windsock.spelling import quoted, suggest
from airflow_windsock.status import engine_status
from airflow_windsock.store import actions, holdings, notes, silences
from airflow_windsock.store.database import Store
from airflow_windsock.store.holdings import AlertRecord

MAX_AUTHOR = 100
MAX_COMMENT = 2000
MAX_GLOB = 500
MAX_GLOBS = 100
MAX_SILENCES = 1000  # in force at once
MAX_ID = 2**63 - 1
LONGEST_SILENCE = timedelta(days=366)
LONGEST_WAIT_FOR_SUCCESS = timedelta(days=35)
ENGINE_SECONDS = 10

Globs = Mapping[str, Sequence[str]]
Silenced = Literal["no", "partly", "yes"]


class RefusedError(Exception):
    """Gives the cause and the way out, in words for the person who asked."""


class NotFoundError(RefusedError):
    pass


@dataclass(frozen=True)
class Listed:
    alert: AlertRecord
    silenced: Silenced  # whether failures like those that it holds are held back now
    silenced_by: tuple[str, ...]


def matcher(globs: Globs) -> Matcher:
    labels: dict[str, AlertLabel] = {label: label for label in get_args(AlertLabel)}
    if sum(map(len, globs.values())) > MAX_GLOBS:
        raise RefusedError(f"There are more than {MAX_GLOBS} globs, which is the limit. Use wider ones.")
    for label, patterns in globs.items():
        if label not in labels:
            raise RefusedError(f"{quoted(label)} is not a label. {suggest(label, labels)}")
        if not patterns or not all(patterns):
            raise RefusedError(f"{label} has no value. Give it a glob, or * for any value.")
        for pattern in patterns:
            _text(f"glob for {label}", pattern, MAX_GLOB)
    checked = {labels[label]: tuple(dict.fromkeys(patterns)) for label, patterns in globs.items()}
    if any("," in glob for label in ("dag_id", "task_id", "severity") for glob in globs.get(label, ())):
        raise RefusedError("A comma makes no list here. Give each value separately, with its label.")
    try:
        possible_globs(checked)
    except ValueError as error:
        raise RefusedError(str(error)) from None
    return Matcher(checked)


def list_alerts(
    store: Store,
    policy: Policy,
    now: datetime,
    *,
    match: Matcher | None = None,
    closed_since: datetime | None = None,
) -> list[Listed]:
    """The open alerts, and perhaps closed ones, that hold a failure that fits. The oldest is first."""
    with store.reading() as db:
        still_open = holdings.still_open(db)
        closed = holdings.closed_since(db, closed_since) if closed_since else []
        by_id = {alert.id: alert for alert in (*still_open, *closed)}  # one may close between the queries
        examples = holdings.examples(db, by_id)
        hush = current_hush(db, policy, now)
    listed = []
    for _, alert in sorted(by_id.items()):
        held = [example.event for example in examples[alert.id]]
        if match is None or any(match.fits(Alerted(event, alert.rule, alert.severity)) for event in held):
            listed.append(Listed(alert, *silencing(hush, alert, held, now)))
    return listed


def current_hush(db: Connection, policy: Policy, now: datetime) -> Hush:
    may_mute = [rule.name for rule in policy.rules if rule.mutes]
    still_open = holdings.still_open(db, may_mute) if may_mute else []
    return Hush(policy.maintenance, silences.current(db, now), muting(policy, still_open))


def silencing(
    hush: Hush, alert: AlertRecord, held: Sequence[Event], now: datetime
) -> tuple[Silenced, tuple[str, ...]]:
    """Whether failures like these are held back now, and by what."""
    alerted = () if alert.closed_at else (Alerted(event, alert.rule, alert.severity) for event in held)
    reasons = [hush.reason(each, now) for each in alerted]
    by = tuple(dict.fromkeys(filter(None, reasons)))
    return "no" if not by else "yes" if all(reasons) else "partly", by


def add_silence(
    store: Store,
    match: Matcher,
    author: str,
    comment: str,
    now: datetime,
    *,
    ends_at: datetime | None = None,
    until_success: bool = False,
) -> Silence:
    """With both ends, it ends at the earlier."""
    author, comment = _author(author), _text("comment", comment, MAX_COMMENT)
    if not match.globs:
        raise RefusedError("A silence needs something to match, such as a dag_id.")
    if not comment:
        raise RefusedError("A silence needs a comment. Say why, for whoever finds it later.")
    if until_success and "dag_id" not in match.globs:
        raise RefusedError("A silence that ends at a success needs a dag_id, to say whose success.")
    longest = LONGEST_WAIT_FOR_SUCCESS if until_success else LONGEST_SILENCE
    if ends_at is None and not until_success:
        raise RefusedError("A silence needs an end: a time, or the next success.")
    ends_at = ends_at or now + longest
    if ends_at <= now:
        raise RefusedError("That end has passed already. Give one in the future.")
    if ends_at - now > longest:
        raise RefusedError(f"Such a silence lasts at most {format_duration(longest)}. Give an earlier end.")
    with store.writing() as db:
        if len(silences.current(db, now)) >= MAX_SILENCES:
            raise RefusedError(f"{MAX_SILENCES:,} silences are in force, which is the limit. Expire some.")
        return silences.add(db, match, author, comment, now, ends_at, until_success)


def list_silences(store: Store, ended_since: datetime) -> list[Silence]:
    with store.reading() as db:
        return silences.recent(db, ended_since)


def find_silence(store: Store, silence_id: int) -> Silence | None:
    with store.reading() as db:
        return silences.get(db, silence_id) if 0 < silence_id <= MAX_ID else None


def expire_silence(store: Store, silence_id: int, author: str, now: datetime) -> None:
    author = _author(author)
    with store.writing() as db:
        if not (0 < silence_id <= MAX_ID and silences.expire(db, silence_id, author, now)):
            raise NotFoundError(f"No silence {silence_id} is in force.")


def request(
    store: Store, verb: Literal["ack", "close"], alert_id: int, author: str, comment: str, now: datetime
) -> int:
    """Leaves it for the engine, and returns what to pass to `wait_for_engine`."""
    author, comment = _author(author), _text("comment", comment, MAX_COMMENT)
    with store.writing() as db:
        alert = find_alert(db, alert_id)
        if alert.closed_at:
            raise RefusedError(f"Alert {alert_id} has closed already ({alert.reason}).")
        return actions.request(db, verb, alert_id, author, comment, now)


def wait_for_engine(store: Store, request_id: int, now: datetime) -> bool:
    """Whether the engine has carried out a request. If not, the request still stands."""
    deadline = time.monotonic() + (ENGINE_SECONDS if _engine_is_running(store, now) else 0)
    while True:
        with store.reading() as db:
            done = actions.is_done(db, request_id)
        if done or time.monotonic() >= deadline:
            return done
        time.sleep(0.1)


def _engine_is_running(store: Store, now: datetime) -> bool:
    with store.reading() as db:
        return engine_status(notes.PULSE.get(db), now).alive


def get_alert(store: Store, alert_id: int) -> AlertRecord:
    with store.reading() as db:
        return find_alert(db, alert_id)


def find_alert(db: Connection, alert_id: int) -> AlertRecord:
    alert = holdings.get(db, alert_id) if 0 < alert_id <= MAX_ID else None
    if alert is None:
        raise no_such_alert(alert_id)
    return alert


def no_such_alert(alert_id: int) -> NotFoundError:
    return NotFoundError(f"There is no alert {alert_id}.")


def muting(policy: Policy, alerts: Sequence[AlertRecord]) -> list[Alert]:
    rules = {rule.name: rule for rule in policy.rules if rule.mutes}
    return [
        Alert(
            alert.id,
            rule,
            tuple((label, alert.labels.get(label)) for label in rule.per),
            alert.opened_at,
            alert.last_event_at,
        )
        for alert in alerts
        if (rule := rules.get(alert.rule))
    ]


def _author(text: str) -> str:
    author = _text("author", text, MAX_AUTHOR)
    if not author or not author.isprintable():
        raise RefusedError("The author must be a name, on one line.")
    return author


def _text(what: str, text: str, limit: int) -> str:
    if len(text) > limit:
        raise RefusedError(f"The {what} is longer than {limit:,} characters, which is the limit.")
    # PostgreSQL stores neither.
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in text):
        raise RefusedError(f"The {what} holds a null or bytes that are not UTF-8. Type it again.")
    return text.strip()
