"""`windsock status`"""

from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING

import typer

from airflow_windsock.cli.options import ConfigOption, JsonOption, using_installation
from airflow_windsock.cli.output import counted, print_json, print_table, say, show_labels, show_time
from airflow_windsock.clock import wall_clock
from airflow_windsock.durations import format_duration

if TYPE_CHECKING:
    from airflow_windsock.status import EngineStatus, Status
    from airflow_windsock.store.overview import Backlog, OpenAlert

MOST_ALERTS_SHOWN = 50


def status(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Show the engine's health, open alerts and unsent messages."""
    from airflow_windsock.status import read_status

    now = wall_clock()
    with using_installation(config) as installation:
        found = read_status(installation, now)
    if as_json:
        print_json({"healthy": found.healthy, **asdict(found)})
    else:
        _show_health(found, now)
        _show_alerts(found.open_alerts)
        _show_backlogs(found.backlogs)
    if not found.healthy:
        raise typer.Exit(1)


def _show_health(found: "Status", now: datetime) -> None:
    engine = found.engine
    say(f"Engine: {_engine(engine, now)}", "green" if engine.alive else "red")
    if engine.fault:
        say(f"Fault:  {engine.fault}", "red")
    say(f"Store:  {found.store}")
    if engine.alive:
        say(f"Rules:  {found.rules}")
    for line in (found.config_problem or "").splitlines():
        say(line, "red")
    if found.rejected_snapshots:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in found.rejected_snapshots.items())
        say(f"Reports from hooks refused so far: {reasons}", "yellow")
    say("")


def _engine(engine: "EngineStatus", now: datetime) -> str:
    way_out = 'Restart Airflow, or use "windsock run".'
    if engine.passed_at is None:
        return f"none has finished a pass. {way_out}"
    ago = format_duration(now - engine.passed_at, parts=2)
    last_pass = f"last pass {ago} ago, on {engine.host} (pid {engine.pid})"
    return f"running; {last_pass}." if engine.alive else f"not working; {last_pass}. {way_out}"


def _show_alerts(alerts: list["OpenAlert"]) -> None:
    say(f"{counted(len(alerts), 'open alert')}.", "bold")
    rows = [
        (show_time(alert.opened_at), alert.rule, alert.severity, show_labels(alert.labels), alert.count)
        for alert in alerts[-MOST_ALERTS_SHOWN:]
    ]
    if len(rows) < len(alerts):
        say(f"These are the newest {len(rows)}; --json lists all.")
    if rows:
        print_table(["Opened (UTC)", "Rule", "Severity", "Labels", "Events"], rows)


def _show_backlogs(backlogs: list["Backlog"]) -> None:
    say(f"{counted(sum(each.messages for each in backlogs), 'unsent message')}.", "bold")
    rows = [
        (
            each.receiver,
            each.channel,
            f"{each.messages:,} {each.status}",
            show_time(each.oldest_at),
            each.error or "",
        )
        for each in backlogs
    ]
    if rows:
        print_table(["Receiver", "Channel", "Messages", "Oldest (UTC)", "Last error"], rows)
    if any(each.status == "failed" for each in backlogs):
        say('Mend the cause, then send the failed ones again with "windsock retry".')
