"""`windsock test`"""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any
from uuid import uuid4

import typer

from airflow_windsock import faults
from airflow_windsock.cli.options import ConfigOption, JsonOption, valid_config
from airflow_windsock.cli.output import fail, print_json, print_table, styled
from airflow_windsock.clock import wall_clock
from airflow_windsock.spelling import quoted, suggest


def send_sample(
    receiver: Annotated[str, typer.Argument(metavar="RECEIVER", help="A receiver's name.")],
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a sample message through each channel of a receiver."""
    receivers = valid_config(config).receivers
    if receiver not in receivers:
        fail(f"{quoted(receiver)} is not a receiver. {suggest(receiver, receivers)}")
    # The console channel and Airflow's logging both print, and JSON needs the output to itself.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        errors = {
            name: _send(receiver, name, settings) for name, settings in receivers[receiver].channels.items()
        }
    if as_json:
        results = [{"channel": name, "sent": error is None, "error": error} for name, error in errors.items()]
        print_json({"receiver": receiver, "channels": results})
    else:
        sent = styled("sent", "green")
        rows = [
            (name, styled(f"failed: {error}", "red") if error else sent) for name, error in errors.items()
        ]
        print_table(["Channel", "Result"], rows)
    if any(errors.values()):
        raise typer.Exit(1)


def _send(receiver: str, channel: str, settings: Any) -> str | None:
    """Why the message did not arrive, if it did not."""
    from sqlalchemy.exc import SQLAlchemyError

    from airflow_windsock.host import settings as host
    from airflow_windsock.notifiers.channel import Delivery, DeliveryError
    from airflow_windsock.notifiers.registry import channel_types
    from airflow_windsock.notifiers.wording import sample_message

    delivery = Delivery(uuid4().hex, sample_message(receiver, wall_clock()), {})
    try:
        channel_types()[channel](settings, host).send(delivery)
    except DeliveryError as error:
        return str(error) or "no reason was given"
    except SQLAlchemyError as error:
        way_out = 'Start its database, or run "airflow db migrate" if it is new.'
        return f"Airflow's Connections cannot be read ({faults.describe(error)}). {way_out}"
    except Exception as error:  # its text may hold a secret, and the other channels still get their turn
        return f"The channel raised {type(error).__name__}."
    return None
