"""A ruling in words, for the command and the page."""

from datetime import timedelta

from airflow_windsock.base.durations import format_duration
from airflow_windsock.services.explanation.rule_results import Misfit, Ruling
from airflow_windsock.wording.text import counted

_VERDICTS = {
    "no_match": "it does not match the latest failure",
    "below_threshold": "it matches, but it needs more failures",
    "excluded": "its exclude fits",
    "not_about_a_dag": 'it watches no single DAG, so see "windsock alerts"',
    "nothing_happened": "it applies, and nothing of its kind is on record",
    "before_install": "it matches, but the failure is from before the install",
    "alerted": "it matches, and an alert took it",
    "not_counted": "it matches, but the rule came later, or the failure has left its window",
}


def verdict(ruling: Ruling) -> str:
    if ruling.misfit:
        return f"no match, as {misfit(ruling.misfit)}"
    if ruling.count is None:
        return _VERDICTS[ruling.verdict]
    within = format_duration(timedelta(seconds=ruling.within_seconds))
    if ruling.rate and ruling.outcomes is not None:
        failed = f"{ruling.count:,} of {counted(ruling.outcomes, 'outcome')}"
        needs = f"{ruling.rate.share * 100:g}% of at least {ruling.rate.min_outcomes:,}"
        failures = f", and {ruling.threshold:,} failures" if ruling.threshold > 1 else ""
        return f"it matches, but {failed} failed within {within}; it needs {needs}{failures}"
    return f"it matches, but the count was {ruling.count:,} of {ruling.threshold:,} within {within}"


def misfit(of: Misfit) -> str:
    return f"{of.label} is {', '.join(of.found)[:200] or 'missing'}, not {' or '.join(of.wanted)}"
