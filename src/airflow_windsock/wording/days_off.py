"""This module says on which days a rule has no deadline, for the rules page and `explain`."""

from datetime import datetime

from airflow_windsock.alerts.rules import Condition
from airflow_windsock.base.plurals import counted

MOST_DATES = 3

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def days_off(condition: Condition, now: datetime) -> str | None:
    """Returns a sentence that names the days off that are still to come, or None if the rule has none."""
    if not (condition.days or condition.except_dates):
        return None
    today = now.astimezone(condition.zone).date()
    names = [name for day, name in enumerate(_DAYS) if condition.days and day not in condition.days]
    dates = [day.isoformat() for day in condition.except_dates if day >= today]
    names += dates[:MOST_DATES]
    if dates[MOST_DATES:]:
        names.append(counted(len(dates) - MOST_DATES, "later date"))
    if not names:
        return "All of its except_dates have passed."
    listed = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    is_off = "" if condition.has_deadline_on(today) else ", so none falls today"
    return f"No deadline falls on {listed} ({condition.zone}){is_off}."
