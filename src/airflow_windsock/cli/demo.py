"""The `demo` command runs a throwaway Airflow and prints its alerts."""

import signal
import socket
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from airflow_windsock.cli.output import fail, say

if TYPE_CHECKING:
    from airflow_windsock.demo.airflow import DemoAirflow

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL = 0.25


def demo(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Serve Airflow on this port. 0 takes any free one.")
    ] = 0,
) -> None:
    """Run a throwaway Airflow with DAGs that fail and recover, and show the alerts."""
    from airflow_windsock.demo.airflow import ComponentError, DemoAirflow

    port = _free_port(port)
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt_once)
    try:
        with (
            suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory(prefix="windsock-demo-") as home,
            DemoAirflow(Path(home), port) as airflow,
        ):
            _start(airflow)
            _show_messages(airflow)
    except ComponentError as error:
        fail(*str(error).splitlines())
    say("")
    say("Airflow has stopped, and its files are removed.")


def _free_port(wanted: int) -> int:
    try:
        with socket.create_server(("127.0.0.1", wanted)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        fail(f"Port {wanted} cannot be used: {error.strerror}. Leave out --port to take a free one.")


def _interrupt_once(*_: object) -> NoReturn:
    # A second Ctrl-C would interrupt the cleanup.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _start(airflow: "DemoAirflow") -> None:
    say("Creating Airflow's database...", "dim")
    airflow.create_database()
    say("Starting Airflow...", "dim")
    # Airflow 3's tasks report to the web server, so it comes first.
    airflow.start_web_server()
    while not airflow.is_serving():
        airflow.check()
        time.sleep(_POLL)
    airflow.start_scheduling()
    say("")
    say(f"Pages:    {airflow.url}/windsock/")
    say(f"Airflow:  {airflow.url}")
    say(f"Metrics:  {airflow.url}/windsock/metrics")
    say(f"Rules:    {airflow.config}")
    say("")
    say("Open the pages in a browser. They need no password: this Airflow treats everyone as an admin.")
    say("Four example DAGs are about to fail, and two soon recover. Ctrl-C ends the demo.")
    say("ingest_eu puts finance_report at risk: press Retry on its alert's page, or the report will be late.")


def _show_messages(airflow: "DemoAirflow") -> NoReturn:
    while True:
        for message in airflow.new_messages():
            title, *body, footer = message.splitlines()
            say("")
            is_good = title.endswith(("recovered", "succeeded"))
            say(f"{time.strftime('%X')}  {title}", "bold green" if is_good else "bold red")
            for line in filter(None, body):
                say(f"  {line.strip()}")
            say(f"  {footer}", "dim")
        airflow.check()
        time.sleep(_POLL)
