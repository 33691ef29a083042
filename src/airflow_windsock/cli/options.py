"""The options that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_windsock.cli.output import fail

if TYPE_CHECKING:
    from airflow_windsock.config import Config

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="The configuration. By default $WINDSOCK_CONFIG, else $AIRFLOW_HOME/windsock.yaml.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def valid_config(option: Path | None) -> "Config":
    """The configuration that `--config` stands for. Its problems end the command."""
    from airflow_windsock.config import ConfigError
    from airflow_windsock.installation import config_path, load_config

    try:
        return load_config(config_path(option))
    except ConfigError as error:
        fail(*error.problems)
