"""The `doctor` command prints the results of `services.doctor`."""

from dataclasses import asdict
from typing import Annotated

import typer

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.base.plurals import counted
from airflow_windsock.cli.options import ConfigOption, JsonOption, using_installation
from airflow_windsock.cli.output import print_json, say

_STYLES = {"ok": "green", "warning": "yellow", "fault": "red", "skipped": "dim"}


def doctor(
    worker: Annotated[bool, typer.Option("--worker", help="Check only what a worker needs.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a live install, and say how to fix each fault."""
    with using_installation(config) as installation:
        from airflow_windsock.services.doctor import examine

        checks = examine(installation, wall_clock(), worker=worker)
    diagnoses = [(check, diagnosis) for check, found in checks.items() for diagnosis in found]
    results = [diagnosis.result for _, diagnosis in diagnoses]
    if as_json:
        listed = [{"check": check, **asdict(diagnosis)} for check, diagnosis in diagnoses]
        print_json({"healthy": "fault" not in results, "findings": listed})
    else:
        for check, diagnosis in diagnoses:
            say(f"{diagnosis.result:<9}{check:<15}{diagnosis.text}", _STYLES[diagnosis.result])
            if diagnosis.mend:
                say(f"{'':<24}{diagnosis.mend}")
        say("")
        say(f"{counted(results.count('fault'), 'fault')}, {counted(results.count('warning'), 'warning')}.")
    if "fault" in results:
        raise typer.Exit(1)
