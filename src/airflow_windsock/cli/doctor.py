"""`windsock doctor`"""

from dataclasses import asdict
from typing import Annotated

import typer

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.cli.options import ConfigOption, JsonOption, using_installation
from airflow_windsock.cli.output import counted, print_json, say

_STYLES = {"ok": "green", "warning": "yellow", "fault": "red", "skipped": "dim"}


def doctor(
    worker: Annotated[bool, typer.Option("--worker", help="Check only what a worker needs.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a live install, and say how to mend each fault."""
    with using_installation(config) as installation:
        from airflow_windsock.services.doctor import examine

        checks = examine(installation, wall_clock(), worker=worker)
    findings = [(check, finding) for check, found in checks.items() for finding in found]
    results = [finding.result for _, finding in findings]
    if as_json:
        listed = [{"check": check, **asdict(finding)} for check, finding in findings]
        print_json({"healthy": "fault" not in results, "findings": listed})
    else:
        for check, finding in findings:
            say(f"{finding.result:<9}{check:<15}{finding.text}", _STYLES[finding.result])
            if finding.mend:
                say(f"{'':<24}{finding.mend}")
        say("")
        say(f"{counted(results.count('fault'), 'fault')}, {counted(results.count('warning'), 'warning')}.")
    if "fault" in results:
        raise typer.Exit(1)
