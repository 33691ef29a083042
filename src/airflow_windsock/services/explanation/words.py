"""Puts a rule's result into words, for `windsock explain` and a DAG's page."""

from datetime import timedelta

from airflow_windsock.base.durations import format_duration
from airflow_windsock.base.plurals import counted
from airflow_windsock.services.explanation.rule_results import Mismatch, RuleResult

_VERDICTS = {
    "no_match": "it does not match the latest failure",
    "below_threshold": "it matches, but it needs more failures",
    "excluded": "its exclude matches",
    "not_about_a_dag": 'it watches no single DAG, so see "windsock alerts"',
    "nothing_happened": "it applies, and no such failure is on record",
    "before_install": "it matches, but the failure is from before the install",
    "alerted": "it matches, and the failure is in an alert",
    "not_counted": "it matches, but the rule came later, or the failure has left its window",
    "sends_notices": "it applies, and sends a notice for each successful run",
}


def verdict(result: RuleResult) -> str:
    if result.misfit:
        return f"no match, as {mismatch(result.misfit)}"
    if result.count is None:
        return _VERDICTS[result.verdict]
    within = format_duration(timedelta(seconds=result.within_seconds))
    if result.rate and result.outcomes is not None:
        failed = f"{result.count:,} of {counted(result.outcomes, 'outcome')}"
        needs = f"{result.rate.share * 100:g}% of at least {result.rate.min_outcomes:,}"
        failures = f", and {result.threshold:,} failures" if result.threshold > 1 else ""
        return f"it matches, but {failed} failed within {within}; it needs {needs}{failures}"
    return f"it matches, but the count was {result.count:,} of {result.threshold:,} within {within}"


def mismatch(of: Mismatch) -> str:
    return f"{of.label} is {', '.join(of.found)[:200] or 'missing'}, not {' or '.join(of.wanted)}"
