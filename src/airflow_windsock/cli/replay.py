"""The `replay` command runs the rules over a file of events."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_windsock.alerts.replay import Transition, in_order
from airflow_windsock.base import gc_tuning
from airflow_windsock.base.plurals import counted
from airflow_windsock.base.times import parse_time
from airflow_windsock.cli import dry_run_output
from airflow_windsock.cli.options import ConfigOption, JsonOption, parse_option, valid_config
from airflow_windsock.cli.output import (
    fail,
    print_json,
    print_table,
    say,
    show_labels,
    show_time,
    styled,
    warn,
)
from airflow_windsock.model.events import Event

if TYPE_CHECKING:
    from airflow_windsock.backtest.dry_run import DryRunItem


def replay(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="JSON Lines of events, or - for standard input.")
    ],
    config: ConfigOption = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Stop after this time. By default the last event's."),
    ] = None,
    messages: dry_run_output.MessagesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run the rules over a file of events. Stores nothing and sends nothing."""
    from airflow_windsock.backtest.dry_run import DryRun

    end = None if until is None else parse_option("--until", until, parse_time)
    tried = valid_config(config)
    dry_run = DryRun(tried, messages=messages)
    with gc_tuning.kept_to_the_end():
        events = _read(file)
        ordered = in_order(events)
    items = dry_run.run(dry_run.explained_ahead(ordered), end)
    if as_json:
        for item in items:
            print_json(dry_run_output.as_json(item))
    else:
        _show(list(items), len(events), messages)
        if names := [rule.name for rule in tried.rules if not (rule.is_counting or rule.sends_notices)]:
            say(
                f"Conditions cannot be replayed from events, so these rules are left out: {', '.join(names)}."
            )


def _read(file: str) -> list[Event]:
    from airflow_windsock.cli.event_lines import read_events

    source = "<stdin>" if file == "-" else file
    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as stream:
            parsed = read_events(stream, source)
    except OSError as error:
        fail(f"{source}: the file cannot be read: {error.strerror}.")
    for warning in parsed.unknown_keys.values():
        warn(str(warning))
    if parsed.problems:
        fail(*parsed.problems)
    return parsed.events


def _show(items: Sequence["DryRunItem"], events: int, with_messages: bool) -> None:
    changes = [item for item in items if isinstance(item, Transition)]
    if changes:
        print_table(["Time (UTC)", "Change", "Rule", "Labels", "Events"], map(_row, changes))
    for item in items:
        if not isinstance(item, Transition):
            dry_run_output.show_message(item)
    opened = sum(change.kind == "opened" for change in changes)
    notified = f", {counted(len(items) - len(changes), 'message')}" if with_messages else ""
    closed = sum(change.kind == "closed" for change in changes)
    if notices := len(changes) - opened - closed:
        notified = f", {counted(notices, 'notice')}{notified}"
    say(f"{counted(events, 'line')} read: {counted(opened, 'alert')} opened, {closed:,} closed{notified}.")


def _row(change: Transition) -> tuple[object, ...]:
    what = styled(f"closed: {change.reason}", "green") if change.reason else styled("opened", "red")
    if change.kind == "notice":
        what = styled("notice", "green")
    return show_time(change.at), what, change.rule, show_labels(change.labels), change.count
