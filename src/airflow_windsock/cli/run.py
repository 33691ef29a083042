"""The `run` command runs an engine in the foreground."""

from airflow_windsock.cli.options import ConfigOption


def run(config: ConfigOption = None) -> None:
    """Run an engine in the foreground, until it is stopped."""
    from airflow_windsock.engine import process
    from airflow_windsock.installation import Installation

    process.run(Installation.locate(config))
