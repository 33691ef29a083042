"""Decides what becomes of the messages that have piled up for a channel, as after an outage.

Those of open alerts go first. Of the rest, people get one summary, a pager is not paged for what is over, and
a program still gets them all.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy.engine import Connection

from airflow_windsock.alerts.dispatch.digests import PendingDigest
from airflow_windsock.alerts.dispatch.missed import add_missed, alert_ids_in
from airflow_windsock.alerts.messages import Digest, Message
from airflow_windsock.engine.store_queue import StoreQueue
from airflow_windsock.notifiers.channel import CLOSINGS, Channel
from airflow_windsock.store import backlog, counters, outbox, time_repairs
from airflow_windsock.store.backlog import Queued
from airflow_windsock.store.columns import hash_of
from airflow_windsock.store.outbox import Addressed, Claimed, Lane, Priority

STALE_AFTER = timedelta(minutes=15)
ALERT_IS_OVER = "its alert was over before the channel could be reached"
OUTDATED_EDIT = "a later message has replaced this edit"

Treatment = Literal["send_last", "summarize", "skip"]
_PRIORITIES: dict[Treatment, Priority] = {"send_last": Priority.LAST, "summarize": Priority.SUMMARY}


def stale_lanes(db: Connection, lanes: Collection[Lane], now: datetime) -> set[Lane]:
    """Returns those of the lanes in which a message has waited for STALE_AFTER."""
    if not lanes:
        return set()
    return backlog.lanes_waiting_since(db, lanes, _corrected_time(db, now) - STALE_AFTER)


def rearrange(queue: StoreQueue, lane: Lane, channel: Channel[Any], now: datetime) -> None:
    """Deals with the lane's outdated messages, provided that one of them has waited for STALE_AFTER."""
    with queue.reading() as db:
        if not stale_lanes(db, [lane], now):
            return
        now = _corrected_time(db, now)
        rows = backlog.queued(db, lane)
        edits = backlog.messages(db, (row.id for row in rows if row.kind == "refreshed"))
        replies = {id for some in edits for id, it in some.items() if isinstance(it, Message) and it.reply}
    outdated = list(_outdated(rows, channel, replies))
    # One that is last already may be refused for days while the channel takes all others.
    unsettled = (
        row for row, treatment in outdated if row.priority != Priority.LAST or treatment != "send_last"
    )
    if not any(row.created_at < now - STALE_AFTER for row in unsettled):
        return
    ids: dict[Treatment, list[int]] = defaultdict(list)
    for row, treatment in outdated:
        if treatment == "skip" or row.priority < _PRIORITIES[treatment]:
            ids[treatment].append(row.id)

    def write(db: Connection) -> None:
        for treatment, priority in _PRIORITIES.items():
            backlog.set_priority(db, ids[treatment], priority)
        skip(db, lane, ids["skip"], ALERT_IS_OVER if channel.tracks_state else OUTDATED_EDIT, now)

    queue.write(write, lane)


def summary(db: Connection, lane: Lane, now: datetime) -> Claimed | None:
    """Returns the summary of the messages that wait for one, if it is due.

    It is made anew for each attempt, and stored only when it has arrived, so an outage leaves only one. Until
    then, its attempts are noted on its first message.
    """
    rows = backlog.queued(db, lane, Priority.SUMMARY)
    if all(row.due_at > now for row in rows):
        return None
    first, ids, pending = rows[0], tuple(row.id for row in rows), PendingDigest()
    for some in backlog.messages(db, ids):
        states = backlog.alert_states(db, {id for message in some.values() for id in alert_ids_in(message)})
        for message in some.values():
            add_missed(pending, message, states)
    id = hash_of(*(row.message_id for row in rows))
    digest = Digest(
        kind="summary",
        receiver=lane.receiver,
        at=now,
        thread=id,
        groups=pending.groups(),
        delayed_since=min(row.created_at for row in rows),
    )
    return Claimed(first.id, id, digest, first.attempts + 1, {}, summarizes=ids)


def store_summary(db: Connection, lane: Lane, claimed: Claimed, now: datetime) -> int | None:
    """Puts a summary in the place of its messages, and returns its row's id. None if that has been done."""
    if not skip(db, lane, claimed.summarizes, backlog.IN_SUMMARY, now):
        return None
    return outbox.add_attempted(db, Addressed(claimed.message_id, lane, claimed.message), now)


def skip(db: Connection, lane: Lane, ids: Sequence[int], reason: str, now: datetime) -> int:
    if skipped := backlog.skip(db, ids, reason, now):
        counters.increment(db, "deliveries", *lane, "skipped", by=skipped)
    return skipped


def _corrected_time(db: Connection, now: datetime) -> datetime:
    return now - time_repairs.clock_error(now, time_repairs.server_time(db))


def _outdated(
    rows: Sequence[Queued], channel: Channel[Any], replies: Collection[int]
) -> Iterator[tuple[Queued, Treatment]]:
    threads: dict[str, list[Queued]] = defaultdict(list)
    for row in rows:
        if row.alert_id:  # which the self-alert lacks too
            threads[row.thread].append(row)
        elif row.kind in ("digest", "summary", "notice") and not row.is_begun:
            yield row, "send_last" if channel.tracks_state else "summarize"
    # A subject's messages keep their order, so those before an open alert's must not be put last.
    live_subjects = {row.subject for row in rows if row.is_live}
    for thread in threads.values():
        for row in thread:
            if channel.tracks_state:
                treatment = _for_pager(row, thread) if channel.settings.is_pager else None
            else:
                treatment = _for_people(row, thread)
            if treatment == "skip" and row.id in replies:
                treatment = None
            if treatment is None and not row.is_live and row.subject not in live_subjects:
                treatment = "send_last"
            if treatment:
                yield row, treatment


def _for_people(row: Queued, thread: Sequence[Queued]) -> Treatment | None:
    """Keeps what opens an alert that is still open, and what completes a post that has gone out."""
    if row.is_begun:
        return None
    if row.priority == Priority.SUMMARY or _came_and_went(thread) or row.kind in ("follow_up", "reminder"):
        return "summarize"
    is_replaced = row.kind == "refreshed" and any(
        later.id > row.id and later.kind in ("refreshed", *CLOSINGS) for later in reversed(thread)
    )
    return "skip" if is_replaced else None


def _for_pager(row: Queued, thread: Sequence[Queued]) -> Treatment | None:
    """Keeps of an ended thread only its closing, and that only if its opening may have arrived."""
    if row.is_live:
        return None
    is_unknown_there = _came_and_went(thread) and not thread[0].attempts
    return "skip" if is_unknown_there or row.kind not in CLOSINGS else None


def _came_and_went(thread: Sequence[Queued]) -> bool:
    first = thread[0]
    return first.kind == "opened" and not (first.is_live or first.is_begun)
