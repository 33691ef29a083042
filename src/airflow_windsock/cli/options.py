"""The options that commands share."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_windsock import faults
from airflow_windsock.cli.output import fail

if TYPE_CHECKING:
    from airflow_windsock.config import Config
    from airflow_windsock.installation import Installation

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


@contextmanager
def using_installation(option: Path | None) -> Iterator["Installation"]:
    """The installation that `--config` stands for. A database that fails in the block ends the command."""
    from sqlalchemy.exc import ArgumentError, SQLAlchemyError

    from airflow_windsock.config import ConfigError
    from airflow_windsock.installation import Installation, config_path
    from airflow_windsock.store.migrations import NewerStoreError

    if option and not config_path(option).exists():
        fail(f"{option}: there is no such file. Correct --config.")
    logging.getLogger("alembic.runtime.migration").setLevel(logging.WARNING)
    try:
        with redirect_stdout(sys.stderr):  # Airflow logs to standard output, which is for the result
            yield Installation.locate(option)
    except ConfigError as error:
        fail(*error.problems)
    except ArgumentError:  # SQLAlchemy 1.4 repeats an address that it cannot parse
        fail("store.url is not the address of a known database. Write it like postgresql://user@host/name.")
    except NewerStoreError as error:
        fail(f"The store cannot be used: {error}.")
    except (SQLAlchemyError, ImportError, OSError) as error:  # a missing driver is an ImportError
        fail(
            f"A database cannot be used. {faults.describe(error)}",
            "Run this with Airflow's own settings and a migrated database, and check any store.url.",
        )
