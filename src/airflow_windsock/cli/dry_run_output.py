"""Prints the alerts and messages of a dry run, for `replay` and `backtest`."""

from typing import TYPE_CHECKING, Annotated

import typer

from airflow_windsock.alerts.messages import Message
from airflow_windsock.alerts.replay import Transition
from airflow_windsock.base.suggestions import quoted
from airflow_windsock.cli.output import say, show_time, warn

if TYPE_CHECKING:
    from airflow_windsock.alerts.messages import AnyMessage
    from airflow_windsock.backtest.dry_run import DryRunItem

MessagesOption = Annotated[
    bool, typer.Option("--messages", help="Also print each message that would be sent.")
]


def as_json(item: "DryRunItem") -> dict[str, object]:
    if not isinstance(item, Transition):
        return {"change": "message", "receiver": item.receiver, "at": item.at, "text": _text(item)}
    line = {"change": item.kind, "rule": item.rule, "labels": item.labels, "at": item.at, "count": item.count}
    return line | {"reason": item.reason} if item.reason else line


def show_message(message: "AnyMessage") -> None:
    say(f"{show_time(message.at)} UTC, to {message.receiver}:", "bold")
    for line in _text(message).split("\n"):
        say(f"    {line}".rstrip())
    say("")


def _text(message: "AnyMessage") -> str:
    from airflow_windsock.notifiers.sandbox import TemplateError
    from airflow_windsock.notifiers.templates import word_notice
    from airflow_windsock.wording import AMPLE, as_text, plain_text

    if isinstance(message, Message) and message.kind == "notice":
        try:
            return as_text(word_notice(message, AMPLE))
        except TemplateError as error:
            warn(f"The built-in text replaces the template of rule {quoted(message.heading.rule)}: {error}.")
    return plain_text(message)
