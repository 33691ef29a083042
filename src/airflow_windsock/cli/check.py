"""`windsock check`"""

from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from airflow_windsock.alerts.rules import Rule
from airflow_windsock.cli.options import ConfigOption, JsonOption
from airflow_windsock.cli.output import counted, fail, print_json, print_table, say, warn
from airflow_windsock.durations import format_duration

if TYPE_CHECKING:
    from airflow_windsock.config import Config


def check(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Find mistakes in the configuration, and show what it says."""
    from airflow_windsock.config import ConfigError
    from airflow_windsock.config.advice import warnings
    from airflow_windsock.installation import config_path, load_config

    path = config_path(config)
    try:
        loaded = load_config(path)
    except ConfigError as error:
        if not as_json:
            fail(*error.problems)
        problems = [asdict(problem) for problem in error.problems]
        print_json({"file": str(path), "valid": False, "problems": problems, "warnings": []})
        raise typer.Exit(1) from None
    if as_json:
        print_json({"file": str(path), "valid": True, "problems": [], "warnings": list(warnings(loaded))})
        return
    _show(loaded)
    for warning in warnings(loaded):
        warn(warning)
    contents = f"{counted(len(loaded.rules), 'rule')}, {counted(len(loaded.receivers), 'receiver')}"
    say(f"{path} is valid: {contents}.", "green")


def _show(config: "Config") -> None:
    if config.rules:
        print_table(["Rule", "When", "Opens at", "Per", "Severity", "Tells"], map(_row, config.rules))
    if config.receivers:
        rows = [
            (name, ", ".join(each.channels), each.fallback or "") for name, each in config.receivers.items()
        ]
        print_table(["Receiver", "Channels", "Fallback"], rows)


def _row(rule: Rule) -> tuple[str, ...]:
    when: list[str] = [rule.when]
    for word, matcher in (("with", rule.match), ("except", rule.exclude)):
        if matcher:
            when += [word, *(f"{label}={'|'.join(globs)}" for label, globs in matcher.globs.items())]
    amount = f"{rule.threshold} distinct {rule.distinct}" if rule.distinct else rule.threshold
    opens = f"{amount} in {format_duration(rule.within)}"
    per = ", ".join(rule.per) or "deployment"
    return rule.name, " ".join(when), opens, per, rule.severity, ", ".join(rule.notify) or "nobody"
