"""How `replay` and `backtest` print what would have happened."""

from typing import TYPE_CHECKING, Annotated

import typer

from airflow_windsock.alerts.replay import Transition
from airflow_windsock.cli.output import say, show_time

if TYPE_CHECKING:
    from airflow_windsock.alerts.messages import AnyMessage
    from airflow_windsock.backtest.dry_run import DryRunItem

MessagesOption = Annotated[bool, typer.Option("--messages", help="Also give each message that would go out.")]


def as_json(step: "DryRunItem") -> dict[str, object]:
    if not isinstance(step, Transition):
        return {"change": "message", "receiver": step.receiver, "at": step.at, "text": _text(step)}
    line = {"change": step.kind, "rule": step.rule, "labels": step.labels, "at": step.at, "count": step.count}
    return line | {"reason": step.reason} if step.reason else line


def show_message(message: "AnyMessage") -> None:
    say(f"{show_time(message.at)} UTC, to {message.receiver}:", "bold")
    for line in _text(message).split("\n"):
        say(f"    {line}".rstrip())
    say("")


def _text(message: "AnyMessage") -> str:
    from airflow_windsock.wording import plain_text

    return plain_text(message)
