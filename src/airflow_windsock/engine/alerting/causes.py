"""Adds causes and effects to messages as they enter the outbox, when each has already been decided."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.messages import AnyMessage, Entry, Message
from airflow_windsock.base import safe_errors
from airflow_windsock.engine.channel_set import ChannelSet
from airflow_windsock.model.events import Event
from airflow_windsock.store.queries.causes import StoredCauses

log = logging.getLogger(__name__)


def with_causes(
    db: Connection, channel_set: ChannelSet, messages: Sequence[AnyMessage], now: datetime
) -> list[AnyMessage]:
    """Returns the messages, those of open alerts with what each entry waits for or puts at risk.

    If that cannot be read, they are returned as they are: no alert waits for its explanation.
    """
    try:
        with db.begin_nested():
            return _with_causes(db, channel_set, messages, now)
    except Exception as error:
        log.warning("Cannot add causes to the messages: %s", safe_errors.describe(error))
        return list(messages)


def _with_causes(
    db: Connection, channel_set: ChannelSet, messages: Sequence[AnyMessage], now: datetime
) -> list[AnyMessage]:
    of_open = [each for each in messages if isinstance(each, Message) and not each.heading.reason]
    events = (entry.latest for each in of_open for entry in (*each.entries, *each.news))
    causes = StoredCauses(db, events, now)

    def added(entries: Sequence[Entry]) -> tuple[Entry, ...]:
        return tuple(
            replace(each, latest=_for_receivers(causes.added_to(each.latest), channel_set))
            for each in entries
        )

    return [
        replace(each, entries=added(each.entries), news=added(each.news))
        if isinstance(each, Message) and not each.heading.reason
        else each
        for each in messages
    ]


def _for_receivers(event: Event, channel_set: ChannelSet) -> Event:
    """Links the root cause to its alert, and removes another DAG's error if that is not to be shared."""
    root = event.context.root_cause
    if root is None:
        return event
    if root.alert_id is not None:
        root = replace(root, url=channel_set.pages.alert(str(root.alert_id)))
    if not channel_set.config.upstream_error_text and event.context.waits_for[-1].dag_id != event.dag_id:
        root = replace(root, error=None)
    return replace(event, context=replace(event.context, root_cause=root))
