"""This module mentions the owners of what failed, where the receiver has their Slack ids."""

from collections.abc import Mapping

from airflow_windsock.alerts.messages import AnyMessage, Message


def mentions(message: AnyMessage, ids: Mapping[str, str], *, whole_thread: bool) -> str:
    """Returns the mentions in Slack's markup. Closed alerts, notices and digests mention nobody."""
    if not isinstance(message, Message) or message.heading.reason or message.kind == "notice":
        return ""
    is_reply = message.kind == "follow_up" and not whole_thread
    entries = message.news + message.unlisted_news if is_reply else message.entries + message.unlisted
    found = dict.fromkeys(ids[owner] for entry in entries for owner in entry.latest.owners if owner in ids)
    return " ".join(f"<!subteam^{id}>" if id.startswith("S") else f"<@{id}>" for id in found)
