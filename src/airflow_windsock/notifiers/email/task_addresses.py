"""This module splits a message among the addresses in tasks' `email` lists: each gets only its tasks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from airflow_windsock.alerts.messages import MAX_LISTED, AnyMessage, Digest, DigestGroup, Entry, Message


def split_by_address(message: AnyMessage) -> dict[str, AnyMessage]:
    """Returns the part of the message that concerns each address, keyed as the DAG wrote it."""
    if isinstance(message, Message):
        entries = _by_address(message.entries + message.unlisted)
        news = _by_address(message.news + message.unlisted_news)
        return {
            address: _of_message(message, entries.get(address, []), news.get(address, []))
            for address in sorted(news if message.kind == "follow_up" else entries)
        }
    if isinstance(message, Digest):
        addresses = {each for group in message.groups for emails in group.emails.values() for each in emails}
        return {address: _of_digest(message, address) for address in sorted(addresses)}
    return {}


def _of_message(message: Message, entries: Sequence[Entry], news: Sequence[Entry]) -> Message:
    if _count(entries) >= message.heading.count and _count(news) >= message.news_count:
        return message
    listed = entries or news  # entries are capped, so a new one may be only in the news
    heading = replace(
        message.heading, count=_count(listed), dags=len({entry.latest.dag_id for entry in listed})
    )
    return replace(
        message,
        heading=heading,
        entries=tuple(listed[:MAX_LISTED]),
        news=tuple(news[:MAX_LISTED]),
        news_count=_count(news),
        unlisted=(),
        unlisted_news=(),
    )


def _by_address(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    found: dict[str, list[Entry]] = {}
    for entry in entries:
        for address in set(entry.latest.context.emails):
            found.setdefault(address, []).append(entry)
    return found


def _count(entries: Sequence[Entry]) -> int:
    return sum(entry.count for entry in entries)


def _of_digest(digest: Digest, address: str) -> Digest:
    groups = (_of_group(group, address) for group in digest.groups)
    return replace(digest, groups=tuple(sorted((g for g in groups if g.names), key=lambda g: -len(g.names))))


def _of_group(group: DigestGroup, address: str) -> DigestGroup:
    names = tuple(name for name in group.names if address in group.emails.get(name, ()))
    example = group.example
    if example and address not in example.context.emails:
        # The text and the log are another team's. Only the type of the error is common to the group.
        example = replace(example, error=None, marked_by=None, context=replace(example.context, url=None))
    # How the failures divide among the alerts is not known, and a count of 0 is not shown.
    return replace(
        group, names=names, example=example, failures=group.failures if names == group.names else 0
    )
