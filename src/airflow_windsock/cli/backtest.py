"""The `backtest` command runs the rules over Airflow's history and counts the alerts and messages."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_windsock.alerts.replay import Transition
from airflow_windsock.base import gc_tuning
from airflow_windsock.base.clock import wall_clock
from airflow_windsock.base.plurals import counted
from airflow_windsock.cli import dry_run_output
from airflow_windsock.cli.options import (
    ConfigOption,
    JsonOption,
    StartOption,
    past_time,
    using_installation,
    valid_config,
)
from airflow_windsock.cli.output import print_json, print_table, say, show_time, warn

if TYPE_CHECKING:
    from airflow_windsock.backtest.runner import BacktestTotals, Batch, NoiseCounts, Past
    from airflow_windsock.config import Config

NOISIEST_DAGS = 10


def backtest(
    since: StartOption = "30d",
    until: Annotated[str, typer.Option(metavar="WHEN", help="The end, like --since. By default now.")] = "",
    config: ConfigOption = None,
    messages: dry_run_output.MessagesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run the rules over Airflow's own history. Stores nothing and sends nothing."""
    from airflow_windsock.backtest.dry_run import DryRun
    from airflow_windsock.backtest.runner import BacktestTotals, Past

    start, end = _period(since, until, wall_clock())
    tried = valid_config(config)
    live = None if as_json else _live_config(config)
    with using_installation(None) as installation:
        past = Past(installation.store())

    gc_tuning.collect_seldom()
    dry_run, totals = DryRun(tried, messages=messages or not as_json), BacktestTotals()
    live_dry_run, live_totals = DryRun(live, messages=True) if live else None, BacktestTotals()
    for events, stop in _guarded(past.batches([tried, live] if live else [tried], start, end)):
        for item in dry_run.run(events[0], stop):
            totals.add(item)
            if as_json:
                print_json(dry_run_output.as_json(item))
            elif messages and not isinstance(item, Transition):
                dry_run_output.show_message(item)
        for item in live_dry_run.run(events[1], stop) if live_dry_run else ():
            live_totals.add(item)

    if not as_json:
        found = f"{counted(past.outcomes, 'outcome')}, {counted(past.failures, 'failure')}"
        say(f"From {show_time(start)} to {show_time(end)} UTC: {found}.", "bold")
        _show(tried, totals, live_totals if live else None)
    _warn_of_gaps(tried, past)


def _period(since: str, until: str, now: datetime) -> tuple[datetime, datetime]:
    start = past_time("--since", since, now)
    # Past the present, alerts would close only because their next events have not happened yet.
    end = min(past_time("--until", until, now), now) if until else now
    if start >= end:
        raise typer.BadParameter("this must be earlier than --until, and than now.", param_hint="--since")
    return start, end


def _live_config(tried: Path | None) -> "Config | None":
    from airflow_windsock.config import ConfigError
    from airflow_windsock.installation import config_path, load_config

    path = config_path()
    if not path.exists() or path.samefile(config_path(tried)):
        return None
    try:
        return load_config(path)
    except ConfigError as error:
        warn(f"There is no comparison with the live configuration. {error.problems[0]}")
        return None


def _guarded(batches: Iterator["Batch"]) -> Iterator["Batch"]:
    """Yield the batches, ending the command on a database error. Errors in printing are not caught."""
    while True:
        with using_installation(None):
            batch = next(batches, None)
        if batch is None:
            return
        yield batch


def _show(config: "Config", totals: "BacktestTotals", live: "BacktestTotals | None") -> None:
    from airflow_windsock.backtest.runner import unanswerable

    if live:
        say("In brackets is the difference from the live configuration.")
    say("")
    base = live or totals
    evaluated = [rule.name for rule in config.rules if rule not in unanswerable(config)]
    _table("Rule", [*evaluated, *_names(totals.rules, base.rules)], totals.rules, base.rules)
    receivers = dict.fromkeys([*config.receivers, *base.receivers])
    rows = [(name, _cell(totals.receivers[name], base.receivers[name])) for name in receivers]
    print_table(["Receiver", "Messages"], rows)
    _table("Day (UTC)", _names(totals.days, base.days), totals.days, base.days)
    noisiest = (totals.dags.alerts + totals.dags.messages).most_common(NOISIEST_DAGS)
    _table("Noisiest DAGs", [dag_id for dag_id, _ in noisiest], totals.dags, base.dags)


def _names(*counts: "NoiseCounts") -> list[str]:
    return sorted({name for each in counts for name in (*each.alerts, *each.messages)})


def _table(noun: str, names: list[str], tried: "NoiseCounts", live: "NoiseCounts") -> None:
    rows = [
        (name, _cell(tried.alerts[name], live.alerts[name]), _cell(tried.messages[name], live.messages[name]))
        for name in dict.fromkeys(names)
    ]
    if rows:
        print_table([noun, "Alerts", "Messages"], rows)


def _cell(tried: int, live: int) -> str:
    return f"{tried:,}" if tried == live else f"{tried:,} ({tried - live:+,})"


def _warn_of_gaps(config: "Config", past: "Past") -> None:
    from airflow_windsock.backtest.runner import approximate, readers_of_errors, unanswerable

    for rule in unanswerable(config):
        warn(f'{rule.when} cannot be backtested, so rule "{rule.name}" is left out.')
    for name, lacking in approximate(config).items():
        warn(f'History lacks {lacking}, so rule "{name}" may behave differently live.')
    for name, labels in readers_of_errors(config).items() if past.unexplained else ():
        warn(
            f"History has no error for {past.unexplained:,} of {counted(past.failures, 'failure')}, "
            f"so {name}, which reads {' and '.join(labels)}, may behave differently live."
        )
