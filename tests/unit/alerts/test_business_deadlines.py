"""`days`, `except_dates` and `at_least`, from the file to the deadline and its words."""

from datetime import datetime
from types import SimpleNamespace

import pytest

from airflow_windsock.alerts.conditions.deadlines import deadline_of
from airflow_windsock.alerts.conditions.facts import Run
from airflow_windsock.alerts.conditions.kinds import KINDS
from airflow_windsock.alerts.conditions.occurrences import rule_hash_of
from airflow_windsock.base.clock import LONG_AGO
from airflow_windsock.config import ConfigError, parse
from airflow_windsock.config.lint import warnings
from airflow_windsock.wording.days_off import days_off
from tests.support.timeline import START, at, minutes

BERLIN = "by: 07:00, timezone: Europe/Berlin, days: mon-fri"


def rule(keys, when="dag_late"):
    return parse(f"rules: [{{name: a, when: {when}, {keys}}}]", "windsock.yaml", {}, {}).rules[0]


def march(text):
    return datetime.fromisoformat(f"2026-03-{text}+00:00")


@pytest.mark.parametrize(
    ("keys", "due", "deadline"),
    [
        (BERLIN, "06 03:00", "06 06:00"),  # a Friday
        (BERLIN, "06 22:00", "09 06:00"),
        (BERLIN, "27 22:00", "30 05:00"),  # the clocks change on that Sunday
        (f"{BERLIN}, except_dates: [2026-03-10, 2026-03-09]", "08 03:00", "11 06:00"),
        ("by: 07:00, timezone: Asia/Tokyo, days: mon-fri", "08 20:00", "08 22:00"),  # Monday there
        ("by: 00:00, except_dates: 2026-03-03", "02 12:00", "04 00:00"),
        ("after: 2h, days: weekdays", "06 21:00", "06 23:00"),
        ("after: 2h, days: weekdays", "06 23:00", "09 01:00"),
        ("after: 2h, days: weekdays, timezone: America/New_York", "06 23:00", "07 01:00"),
    ],
)
def test_a_deadline_on_a_day_off_moves_to_the_next_day_that_has_deadlines(keys, due, deadline):
    run = Run(dag_id="a", run_id="r", run_at=march(due), due_at=march(due))

    assert deadline_of(rule(keys).condition, run, LONG_AGO) == march(deadline)


@pytest.mark.parametrize(
    ("keys", "when", "cause"),
    [
        ("by: 07:00, except_dates: [25.12.2026]", "dag_late", "Write the year first"),
        ("by: 07:00, except_dates: [2026-25-12]", "dag_late", "there is no day 2026-25-12"),
        ("by: 07:00, days: []", "dag_late", "names no day"),
        ("by: 24:00, days: mon-fri", "dag_late", "24:00 falls on the next day"),
        ("longer_than: 1h, at_least: 10m", "dag_slow", "belongs to a multiple"),
    ],
)
def test_a_mistake_is_named(keys, when, cause):
    with pytest.raises(ConfigError) as refusal:
        rule(keys, when)

    assert cause in str(refusal.value.problems[0])


def test_only_other_days_off_give_a_rule_another_hash():
    def hash_of(keys):
        return rule_hash_of(rule(f"by: 07:00, {keys}"))

    assert hash_of("days: daily") == hash_of("except_dates: []") == hash_of("") != hash_of("days: mon")
    assert hash_of("except_dates: [2026-01-02, 2026-01-01]") == hash_of("except_dates: '2026/1/1, 2026/1/2'")


def test_the_words_name_the_days_off_that_are_still_to_come():
    condition = rule(f"{BERLIN}, except_dates: [2026-01-01, 2026-04-03]").condition
    words = "No deadline falls on Saturday, Sunday or 2026-04-03 (Europe/Berlin)"

    assert days_off(condition, march("06 22:00")) == f"{words}."
    assert days_off(condition, march("06 23:00")) == f"{words}, so none falls today."
    assert days_off(rule("by: 07:00").condition, START) is None


@pytest.mark.parametrize(
    ("median", "limit", "words"),
    [(0.5, 10, "30 seconds, but at least 10 minutes."), (20, 60, "median of 20 minutes.")],
)
def test_a_multiple_gives_no_lower_limit_than_at_least(median, limit, words):
    slow = rule("longer_than: 3x, at_least: 10m", "dag_slow")
    run = Run(dag_id="a", run_id="r", run_at=START, due_at=START, state="running", started_at=START)
    facts = {"dags": {}, "resumed_at": {"a": LONG_AGO}, "open_runs": [run]}
    facts["medians"] = lambda subjects: dict.fromkeys(subjects, minutes(median))

    def found(minute):
        return list(KINDS["dag_slow"].evaluator.violations(slow, SimpleNamespace(now=at(minute), **facts)))

    assert found(limit) == []
    assert found(limit + 0.1)[0].event.error.endswith(words)


@pytest.mark.parametrize(("other", "is_named"), [("dag_late", False), ("task_late", True)])
def test_a_warning_that_no_late_alert_follows_is_named(other, is_named):
    rules = f"rules: [{{name: a, when: dag_at_risk, by: 07:00}}, {{name: b, when: {other}, by: 07:00}}]"
    found = warnings(parse(rules, "windsock.yaml", {}, {}))

    assert any('Add one with "when: dag_late"' in each for each in found) == is_named
