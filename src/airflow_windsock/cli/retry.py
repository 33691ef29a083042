"""The `retry` command puts failed messages back in the outbox."""

from typing import Annotated

import typer

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.base.plurals import counted
from airflow_windsock.base.suggestions import quoted, suggest
from airflow_windsock.cli.options import ConfigOption, JsonOption, using_installation
from airflow_windsock.cli.output import print_json, say


def retry(
    receiver: Annotated[
        str | None, typer.Argument(metavar="[RECEIVER]", help="Only this receiver's messages.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Retry the messages that a channel refused permanently."""
    from airflow_windsock.store import outbox
    from airflow_windsock.store.queries import summaries

    with using_installation(config) as installation, installation.store().writing() as db:
        retried = outbox.retry_failed(db, wall_clock(), receiver)
        others = dict.fromkeys(each.receiver for each in summaries.backlogs(db) if each.status == "failed")
    if as_json:
        print_json({"retried": retried})
    elif retried:
        say(f"The engine will try {counted(retried, 'message')} again.")
    elif receiver is not None and others:
        say(f"No message to {quoted(receiver)} has failed. {suggest(receiver, others)}")
    else:
        say("No message has failed.")
