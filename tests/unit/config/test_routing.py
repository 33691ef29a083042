from datetime import time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import jsonschema
import pytest
import yaml

from airflow_windsock.alerts.hours import Hours
from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.policy import Route
from airflow_windsock.alerts.rules import Escalation
from airflow_windsock.config import parse
from airflow_windsock.config.lint import warnings
from airflow_windsock.config.schema import json_schema
from airflow_windsock.config.times import parse_time_of_day
from airflow_windsock.model.dags import Dag
from airflow_windsock.notifiers.registry import channel_types

RECEIVERS = "receivers: {team: {bell: }, on-call: {bell: }}\n"
BERLIN = ZoneInfo("Europe/Berlin")


def receiver(keys):
    return f"receivers:\n  team:\n    bell:\n    {keys}"


def rule(keys):
    return f"{RECEIVERS}rules: [{{name: a, when: task_failed, {keys}}}, {{name: outage, when: dag_failed}}]"


def test_the_policy_has_what_the_file_says(load):
    policy = load("""
        receivers:
          team:
            bell:
            active_hours:
              days: mon-fri
              from: 07:00
              to: 17:30
              timezone: Europe/Berlin
        rules:
          - {name: a, when: task_failed, runbook: "https://wiki/a#b", remind_every: 4h}
          - {name: b, when: dag_failed, mutes: a, escalate: {after: 30m, notify: team}}
        routes:
          - {match: {severity: critical, rule: a}, notify: team, continue: yes}
          - notify: []
        maintenance:
          - {name: patching, days: sat, from: 22:00, to: 2:00}
    """).policy

    a, b = policy.rules
    assert (a.runbook, a.remind_every) == ("https://wiki/a#b", timedelta(hours=4))
    assert (b.mutes, b.escalate) == (("a",), (Escalation(timedelta(minutes=30), ("team",)),))
    assert policy.routes == (
        Route(match=Matcher({"severity": ["critical"], "rule": ["a"]}), notify=("team",), carries_on=True),
        Route(notify=()),
    )
    assert policy.maintenance[0].hours == Hours(start=time(22), end=time(2), days=frozenset({5}))
    assert policy.active_hours == {
        "team": Hours(start=time(7), end=time(17, 30), days=frozenset(range(5)), zone=BERLIN)
    }


@pytest.mark.parametrize(
    ("typed", "days"),
    [
        ("mon-fri", "01234"),
        ("Monday to Friday", "01234"),
        ("Mon \u2013 Fri", "01234"),
        ("weekdays", "01234"),
        ("weekend", "56"),
        ("[Mon, Tue]", "01"),
        ("tues, thurs and Sundays", "136"),
        ("[fri-mon, wed]", "02456"),
        ("every day", "0123456"),
    ],
)
def test_days_are_read_as_people_write_them(load, typed, days):
    hours = load(receiver(f"active_hours:\n      days: {typed}")).receivers["team"].active_hours

    assert hours == Hours(days=frozenset(map(int, days)))


@pytest.mark.parametrize(
    ("typed", "clock"),
    [("9:00", 900), ("09:05:00", 905), ("24:00", 0), ("5pm", 1700), ("12:30 AM", 30), ("12 p.m.", 1200)],
)
def test_times_of_day_are_read_as_people_write_them(typed, clock):
    assert parse_time_of_day(typed) == time(*divmod(clock, 100))


@pytest.mark.parametrize("typed", ["5", "0900", "9.30", "24:01", "9:60", "13pm", "0am", ""])
def test_a_doubtful_time_of_day_is_refused(typed):
    with pytest.raises(ValueError, match="not a time of day"):
        parse_time_of_day(typed)


@pytest.mark.parametrize(
    ("typed", "at", "days", "zone"),
    [
        ("daily", 9, range(7), Hours.zone),
        ("weekly", 9, [0], Hours.zone),
        ("{every: week, day: Fri, at: 4pm, timezone: europe/berlin}", 16, [4], BERLIN),
    ],
)
def test_a_report_is_due_daily_or_weekly(load, typed, at, days, zone):
    team = load(receiver(f"report: {typed}")).receivers["team"]

    assert team.report == Hours(start=time(at), end=time(at), days=frozenset(days), zone=zone)
    assert list(team.channels) == ["bell"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (receiver("report: {every: day, timezone: Europe/Berln}"), 'Did you mean "Europe/Berlin"?'),
        (receiver("report: {every: day, timezone: New York}"), 'Did you mean "America/New_York"?'),
        (receiver("report: {every: day, timezone: GMT+2}"), "Name a region and a city"),
        (receiver("report: {every: day, timezone: Europe}"), '"Europe" is not a time zone.'),
        (receiver("report: {every: day, timezone: ../UTC}"), '"../UTC" is not a time zone.'),
        (receiver("report: {every: day, day: mon}"), 'a daily report has no "day"'),
        (receiver("report:"), '"report" of receiver "team" needs "every".'),
        (receiver("report: dayly"), 'cannot be "dayly". Did you mean "daily"?'),
        (receiver("active_hours: {days: wendesday}"), 'Did you mean "wednesday"?'),
        (receiver("active_hours: {days: 1-5}"), '"1" is not a day of the week.'),
        (receiver("active_hours: {days: []}"), "names no day"),
        (receiver("active_hours: {from: 24:00, to: 6:00}"), "For the start of one, write 00:00."),
        (receiver("active_hours: {from: , to: 6:00}"), '"active_hours.from" of receiver "team" has no value'),
        (receiver("active_hours: {form: 9:00}"), 'unknown key "form". Did you mean "from"?'),
        ("receivers: {team: {report: daily}}", "it has no channel. Indent one or more under it: bell, post."),
        ("maintenance: [{name: m}]", 'maintenance window "m": it names no hours.'),
        (RECEIVERS + "routes: [{notify: oncall}]", 'route 1 notifies "oncall", which is not a receiver. Did'),
        (RECEIVERS + "routes: [{match: {tag: a}}]", 'route 1 needs "notify".'),
        (RECEIVERS + "routes: [{match: {severity: Critical}, notify: team}]", 'Did you mean "critical"?'),
        (RECEIVERS + "routes: [{match: {tags: a}, notify: team}]", 'not a label. Did you mean "tag"?'),
        (rule("escalate: {after: 5m, notify: oncall}"), 'rule "a" escalates to "oncall", which is not a'),
        (rule("mutes: outge"), 'rule "a" mutes "outge", which is not a rule. Did you mean "outage"?'),
        (rule("mutes: [a]"), 'rule "a" mutes itself'),
        (rule("runbook: 'javascript:alert(1)'"), "this is not a web address"),
        (rule("runbook: https://wiki/a b"), "Write a space as %20."),
        (
            "rules: [{name: a, when: task_failed, mutes: b}, {name: b, when: task_failed, mutes: a}]",
            'rule "a" mutes "b", which mutes "a"',
        ),
    ],
)
def test_a_mistake_is_reported_once_with_its_fix(problems, text, problem):
    [notified] = problems(text)

    assert problem in notified


def test_the_manuals_example_passes_check_and_the_schema():
    manual = (Path(__file__).parents[3] / "docs" / "reference" / "routing.md").read_text()
    example = manual.partition("```yaml\n")[2].partition("```")[0]
    channels = {name: channel.settings_type for name, channel in channel_types().items()}

    assert list(warnings(parse(example, "routing.md", channels, {}))) == []
    jsonschema.validate(yaml.safe_load(example), json_schema(channels))


@pytest.mark.parametrize(
    ("when", "warning"), [("scheduler_down", "notifies nobody"), ("import_error", "only some of its alerts")]
)
def test_check_knows_which_alerts_have_no_dag_to_be_routed_by(load, when, warning):
    routes = "routes: [{match: {tag: finance}, notify: team}]"

    assert warning in next(warnings(load(f"{RECEIVERS}rules: [{{name: a, when: {when}}}]\n{routes}")))


DAGS = [Dag("ledger", tags=("finance", "prod")), Dag("ads", owners=("ana",)), Dag("tmp_1")]


@pytest.mark.parametrize(
    ("keys", "routes", "expected"),
    [
        ("", ["{}"], []),
        ("", ["{tag: finance}", "{owner: ana}", "{dag_id: tmp_*}"], []),
        ("", ["{tag: finance}"], ['rule "a" notifies nobody of 2 DAGs: ads, tmp_1.']),
        ("exclude: {dag_id: tmp_*}", ["{tag: finance}"], ['rule "a" notifies nobody of the DAG ads.']),
        ("", ["{pool: big}", "{tag: prod}"], ["only some failures of 2 DAGs: ads, tmp_1."]),
        ("match: {pool: big_1}", ["{pool: big_*}"], []),
        ("match: {tag: prod}", ["{}"], ["no rule matches 2 DAGs: ads, tmp_1."]),
        ("", ["{severity: critical}"], ['rule "a" notifies nobody. Add', "route 1 is never used"]),
        ("", ["{rule: A}", "{}"], ['No rule is named "A". Did you mean "a"?']),
        ("notify: team", ["{}"], ["the routes are never used"]),
        ("notify: team", ["{check: rows}", "{rule: 'windsock:check_critical'}"], []),
        ("", ["{check: '*'}"], ['rule "a" notifies nobody. Add']),
        ("", ["{}", "{check: rows}"], ["route 2 is never reached"]),
        ("", ["{}", "{tag: x}"], ["route 2 is never reached: route 1 takes"]),
        ("", ["{dag_id: a_*}", "{dag_id: a_b*, tag: x}", "{}"], ["route 2 is never reached"]),
        ("", ["{dag_id: 'a?'}", "{dag_id: a*}", "{}"], []),
        ("", ["{}, continue: true", "{tag: x}"], []),
    ],
)
def test_check_warns_of_alerts_for_nobody_and_of_routes_for_no_alert(load, keys, routes, expected):
    listed = ", ".join(f"{{notify: team, match: {route}}}" for route in routes)
    config = load(f"{RECEIVERS}rules: [{{name: a, when: task_failed, {keys}}}]\nroutes: [{listed}]")

    found = list(warnings(config, DAGS))

    assert len(found) == len(expected), found
    assert all(part in warning for part, warning in zip(expected, found, strict=True)), found
