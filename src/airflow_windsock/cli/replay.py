"""`windsock replay`"""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_windsock.cli.options import ConfigOption, JsonOption, valid_config
from airflow_windsock.cli.output import (
    counted,
    fail,
    print_json,
    print_table,
    say,
    show_labels,
    show_time,
    styled,
    warn,
)
from airflow_windsock.cli.times import parse_time
from airflow_windsock.events import Event

if TYPE_CHECKING:
    from airflow_windsock.alerts.replay import Transition


def replay(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="JSON Lines of events, or - for standard input.")
    ],
    config: ConfigOption = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Stop after this time. By default the last event's."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the rules over a file of events. Stores nothing and sends nothing."""
    from airflow_windsock.alerts.replay import replay as run_rules

    try:
        end = None if until is None else parse_time(until)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--until") from None
    rules = valid_config(config).rules
    events = _read(file)
    changes = run_rules(events, rules, end)
    if as_json:
        for change in changes:
            print_json(_as_json(change))
    else:
        _show(list(changes), len(events))


def _read(file: str) -> list[Event]:
    from airflow_windsock.cli.event_lines import read_events

    source = "<stdin>" if file == "-" else file
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as stream:
            reading = read_events(stream, source)
    except OSError as error:
        fail(f"{source}: the file cannot be read: {error.strerror}.")
    for warning in reading.unknown_keys.values():
        warn(str(warning))
    if reading.problems:
        fail(*reading.problems)
    return reading.events


def _as_json(change: "Transition") -> dict[str, object]:
    line = {
        "change": change.kind,
        "rule": change.rule,
        "labels": change.labels,
        "at": change.at,
        "count": change.count,
    }
    return line | {"reason": change.reason} if change.reason else line


def _show(changes: Sequence["Transition"], events: int) -> None:
    if changes:
        print_table(["Time (UTC)", "Change", "Rule", "Labels", "Events"], map(_row, changes))
    opened = sum(change.kind == "opened" for change in changes)
    closed = len(changes) - opened
    say(f"{counted(events, 'line')} read: {counted(opened, 'alert')} opened, {closed:,} closed.")


def _row(change: "Transition") -> tuple[object, ...]:
    what = styled(f"closed: {change.reason}", "green") if change.reason else styled("opened", "red")
    return show_time(change.at), what, change.rule, show_labels(change.labels), change.count
