"""The `init` command writes a starter configuration."""

from importlib.resources import files
from typing import Annotated

import typer

from airflow_windsock.cli.options import ConfigOption
from airflow_windsock.cli.output import fail, say


def init(
    config: ConfigOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a commented starter configuration."""
    from airflow_windsock.installation import config_path

    path = config_path(config)
    starter = files("airflow_windsock.config").joinpath("starter.yaml").read_bytes()
    if path.is_dir():
        fail(f"{path}: this is a folder. Name a file in it, such as windsock.yaml.")
    if path.is_file() and not force:
        fail(f"{path}: the file exists. Edit it, or replace it with --force.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb" if force else "xb") as file:
            file.write(starter)
    except OSError as error:
        fail(f"{path}: the file cannot be written: {error.strerror}. Name another with --config.")
    say(f"Wrote {path}")
    say('Add your Slack or email to it, then try "windsock check" and "windsock test team".')
