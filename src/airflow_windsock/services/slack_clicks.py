"""Carries out a click on a Slack post, whether it came through Socket Mode or the HTTP route."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from threading import Thread as Worker
from typing import Literal

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.dispatch.threads import Thread
from airflow_windsock.alerts.silences import Silence
from airflow_windsock.base import safe_errors
from airflow_windsock.base.time_limit import call_within
from airflow_windsock.notifiers.channel import Host
from airflow_windsock.notifiers.slack import SlackChannel, app
from airflow_windsock.notifiers.slack.buttons import SILENCES, Click, read_click, sample_key
from airflow_windsock.notifiers.slack.settings import SlackSettings, resolve_bot
from airflow_windsock.services import operations, post_silences
from airflow_windsock.services.operations import RefusedError
from airflow_windsock.services.status import is_engine_alive
from airflow_windsock.store import actions, outbox, silences, threads
from airflow_windsock.store.database import Store
from airflow_windsock.wording.text import line

log = logging.getLogger(__name__)

TIME_LIMIT = 2.5  # seconds; Slack waits for three
# For how long a signed request is accepted. A silence that ends this much sooner counts as the same one.
MAX_AGE = timedelta(minutes=5)

UNKNOWN_POST = "Windsock has no record of posting this alert here. It may have closed long ago."
CLOSED = "This alert has closed already."
OTHER_WORKSPACE = "Only members of the workspace that installed Windsock may use these buttons."
NOT_LISTED = "You may not use these buttons: you are not among this receiver's allowed_users."
NO_ENGINE = "That is stored, and takes effect when Windsock's engine runs again."
NOT_CONFIRMED = "Windsock could not confirm that in time. It is safe to click again."
WORKS = "The buttons work, and you may use them."


@dataclass(frozen=True)
class ClickHandler:
    """Handles the clicks of one Slack app. The caller has verified that they come from that app."""

    store: Store
    receivers: Mapping[str, SlackSettings]  # those that use the app, by name
    host: Host

    def handle(self, payload: object, now: datetime) -> bool:
        """Store or refuse a click within `TIME_LIMIT`, and return False if neither could be done.

        The engine edits the post, through the outbox. Only a private answer is sent from here.
        """
        click = read_click(payload)
        if click is None:
            return True
        try:
            answer = call_within(TIME_LIMIT, lambda: self._carry_out(click, now))
        except RefusedError as refusal:
            answer = str(refusal)
        except Exception as error:
            log.warning("Cannot store a click from Slack: %s", safe_errors.describe(error))
            answer = NOT_CONFIRMED
        if answer:
            Worker(target=self._answer, args=[click, answer], daemon=True).start()
        return answer != NOT_CONFIRMED

    def _carry_out(self, click: Click, now: datetime) -> str | None:
        """Return the private answer, if the post will not say it all."""
        if click.choice == "test":
            self._check_member(click, self._receiver_of_test(click))
            return WORKS
        self._check_member(click, self._receiver_of_post(click))
        with self.store.writing() as db:
            thread = threads.get(db, click.thread)
            if thread is None or not thread.is_open:
                return CLOSED
            alert_id = int(thread.heading.alert_id)
            actions.lock_alert(db, alert_id)  # so that two clicks at once see each other
            waiting = {action.verb: action for action, done in actions.on_alert(db, alert_id) if not done}
            alert = operations.find_alert(db, alert_id)
            if alert.closed_at or "close" in waiting:
                return CLOSED
            if click.choice in SILENCES:
                _silence(db, click, thread, now)
            else:
                verb: Literal["ack", "close"] = "ack" if click.choice == "ack" else "close"
                by = waiting["ack"].author if "ack" in waiting else alert.acknowledged_by
                if verb == "ack" and by:
                    return f"This alert has been acknowledged already, by {by}."
                operations.request(db, verb, alert_id, _author(click), "", now)
            return None if is_engine_alive(db, now) else NO_ENGINE

    def _receiver_of_post(self, click: Click) -> SlackSettings:
        with self.store.reading() as db:
            receipts = outbox.receipts_of(db, click.thread, SlackChannel.name)
        for receiver, receipt in receipts:
            if receiver in self.receivers and receipt.get("channel") == click.channel_id:
                return self.receivers[receiver]
        raise RefusedError(UNKNOWN_POST)

    def _receiver_of_test(self, click: Click) -> SlackSettings:
        """Return the receiver of a sample message, which is in no outbox."""
        for name, settings in self.receivers.items():
            if click.thread == sample_key(name):
                return settings
        raise RefusedError(UNKNOWN_POST)

    def _check_member(self, click: Click, settings: SlackSettings) -> None:
        workspace = app.workspace_of(resolve_bot(settings, self.host))
        if workspace.id and click.workspace_id != workspace.id:
            raise RefusedError(OTHER_WORKSPACE)
        # An organisation's install has no one workspace, so there only the list can tell who belongs.
        if (settings.allowed_users or not workspace.id) and click.user_id not in settings.allowed_users:
            raise RefusedError(NOT_LISTED)

    def _answer(self, click: Click, text: str) -> None:
        try:
            bots = (resolve_bot(settings, self.host) for settings in self.receivers.values())
            if bot := next((each for each in bots if app.may_answer_at(click.response_url, each)), None):
                app.answer_privately(click.response_url, bot, text)
            else:
                log.warning("A click from Slack gets no answer, as its response_url is not Slack's.")
        except Exception as error:
            log.warning("Cannot answer a click from Slack: %s", safe_errors.describe(error))


def _silence(db: Connection, click: Click, thread: Thread, now: datetime) -> None:
    length = SILENCES[click.choice]
    ends_at = now + length if length else None
    clicked_at = min(max(datetime.fromtimestamp(click.timestamp, timezone.utc), now - MAX_AGE), now)

    def makes_needless(silence: Silence) -> bool:
        if not silence.has_begun(min(now, silence.ends_at)):  # it is upcoming, or was cancelled
            return False
        if silence.ends_at <= now:  # a click that comes again must not bring back what was ended since
            return silence.starts_at >= clicked_at
        lasts = ends_at is None or silence.ends_at >= ends_at - MAX_AGE
        return silence.starts_at <= now + MAX_AGE and silence.until_success == (length is None) and lasts

    made = {each.match: each for each in silences.current(db, clicked_at) if makes_needless(each)}
    matchers = post_silences.matchers_for(db, thread, until_success=length is None)
    if matchers and made.keys() >= set(matchers):
        raise RefusedError(f"This has been silenced already, by {made[matchers[0]].author}.")
    comment = f"From the Slack post of alert {thread.heading.alert_id}."
    for match in (each for each in matchers if each not in made):
        operations.add_silence(
            db, match, _author(click), comment, now, ends_at=ends_at, until_success=length is None
        )


def _author(click: Click) -> str:
    """Return the name to record. It says where it is from, as an Airflow user may have the same one."""
    name = "".join(filter(str.isprintable, line(click.user_name, 80)))
    return f"{name} (Slack)"
