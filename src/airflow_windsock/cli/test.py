"""The `test` command sends a sample message to a receiver."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any
from uuid import uuid4

import typer

from airflow_windsock.base import safe_errors
from airflow_windsock.base.clock import wall_clock
from airflow_windsock.base.suggestions import quoted, suggest
from airflow_windsock.cli.options import ConfigOption, JsonOption, valid_config
from airflow_windsock.cli.output import fail, print_json, print_table, say, styled, warn

if TYPE_CHECKING:
    from airflow_windsock.notifiers.channel import Channel, Delivery

SampleResult = dict[str, Any]  # one channel's, as --json prints it


def send_sample(
    receiver: Annotated[str, typer.Argument(metavar="RECEIVER", help="A receiver's name.")],
    config: ConfigOption = None,
    preview: Annotated[bool, typer.Option("--preview", help="Show the text, and send nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Send a sample message through each channel of a receiver."""
    receivers = valid_config(config).receivers
    if receiver not in receivers:
        fail(f"{quoted(receiver)} is not a receiver. {suggest(receiver, receivers)}")
    from airflow_windsock.host import settings as host
    from airflow_windsock.notifiers.registry import channel_types

    channels = [channel_types()[name](keys, host) for name, keys in receivers[receiver].channels.items()]
    # The console channel and Airflow's logging both print, and JSON needs the output to itself.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        results = [(_preview if preview else _send)(channel, _sample(receiver)) for channel in channels]
    if as_json:
        print_json({"receiver": receiver, "channels": results})
    elif preview:
        _show_previews(results)
    else:
        print_table(["Channel", "Result"], [(result["channel"], _result_cell(result)) for result in results])
    if any(result["error"] for result in results):
        raise typer.Exit(1)


def _sample(receiver: str) -> "Delivery":
    from airflow_windsock.notifiers.channel import Delivery
    from airflow_windsock.wording import sample_message

    return Delivery(uuid4().hex, sample_message(receiver, wall_clock()), {})


def _preview(channel: "Channel[Any]", delivery: "Delivery") -> SampleResult:
    from airflow_windsock.wording import as_text

    text = as_text(channel.word(delivery))
    return {"channel": channel.name, "sent": False, "error": delivery.flaws.get("template"), "text": text}


def _send(channel: "Channel[Any]", delivery: "Delivery") -> SampleResult:
    from airflow_windsock.notifiers.attempt import attempt
    from airflow_windsock.notifiers.channel import DeliveryError

    result = {"channel": channel.name, "sent": False}
    try:
        # Outside the attempt, because a slow import of Airflow could use up its time limit.
        channel.check()
        if not channel.wants(delivery.message):
            return result | {"error": None}
        attempt(lambda: channel.send(delivery), channel.time_limit)
    except DeliveryError as error:
        return result | {"error": str(error) or "no reason was given"}
    except Exception as error:  # the other channels are still tried
        return result | {"error": _describe_error(error)}
    return result | {"sent": not delivery.skipped, "error": " ".join(delivery.flaws.values()) or None}


def _describe_error(error: Exception) -> str:
    from sqlalchemy.exc import SQLAlchemyError

    if isinstance(error, SQLAlchemyError):
        hint = 'Start its database, or run "airflow db migrate" if it is new.'
        return f"Airflow's Connections cannot be read ({safe_errors.describe(error)}). {hint}"
    return f"The channel raised {type(error).__name__}."  # its text may hold a secret


def _result_cell(result: SampleResult) -> object:
    error = result["error"]
    if result["sent"]:
        return styled(f"sent. {error}", "yellow") if error else styled("sent", "green")
    return styled(f"failed: {error}", "red") if error else "has nobody to send a sample to"


def _show_previews(results: list[SampleResult]) -> None:
    for result in results:
        say(f"{result['channel']}:", "bold")
        for line in [*result["text"].splitlines(), ""]:
            say(f"  {line}".rstrip())
        if result["error"]:
            warn(result["error"])
