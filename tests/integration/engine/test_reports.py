from datetime import timedelta

import pytest

from airflow_windsock.alerts.conditions.deadline_results import DeadlineResult
from airflow_windsock.alerts.messages import Ranked, Report
from airflow_windsock.store import counters, deadlines, outbox, reports, tables
from airflow_windsock.wording import AMPLE
from airflow_windsock.wording.report import word
from tests.support.rig import Rig
from tests.support.timeline import at, event, failed, minute_of, succeeded

DAY = 24 * 60
CONFIG = """
receivers:
  finance: {console: , report: {every: day, at: "%s"}}
  growth: {console: , report: {every: week, day: mon, at: "10:00"}}
rules:
  - {name: failures, when: task_failed}
  - {name: outage, when: dag_failed, per: [], distinct: dag_id, threshold: 5, notify: [finance, growth]}
routes: [{match: {dag_id: [etl, a]}, notify: finance}, {notify: growth}]
"""
on_one_database = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)


@pytest.fixture
def rig(store):
    rig = Rig(store, CONFIG % "10:00")
    rig.tick(0)
    return rig


def sent(rig, receiver="finance"):
    messages = (outbox.CODEC.load(row.body) for row in rig.rows(tables.outbox))
    return [each for each in messages if isinstance(each, Report) and each.receiver == receiver]


def periods(rig):
    return [(minute_of(report.since), minute_of(report.at)) for report in sent(rig)]


def test_a_report_sums_up_only_the_receivers_own_dags(rig):
    rig.tick(5, failed(1), failed(2), failed(3, dag_id="a"), failed(4, dag_id="b"))
    rig.tick(25, succeeded(23, dag_id="a"))
    flaky = [
        event(state, minute, run=30, task_id="shaky", map_index=index)
        for index in (0, 1)
        for state, minute in (("retry", 30), ("success", 31))
    ]
    rig.tick(40, *flaky, event("retry", 32, task_id="undecided"))
    rig.tick(61, failed(60))
    rig.tick(62)

    [finance], [growth] = sent(rig), sent(rig, "growth")
    assert (finance.failures, finance.failed_most) == (3, (Ranked("etl.load", 2), Ranked("a.load", 1)))
    assert finance.flakiest == (Ranked("etl.shaky", 1),)
    assert (finance.recoveries, finance.median_time_to_recover) == (1, timedelta(minutes=20))
    assert [alert.labels for alert in finance.open_alerts] == [{"dag_id": "etl"}]
    assert (growth.failed_most, growth.flakiest, growth.recoveries) == ((Ranked("b.load", 1),), (), 0)
    assert [alert.labels for alert in growth.open_alerts] == [{"dag_id": "b"}]
    assert {row.status for row in rig.rows(tables.outbox)} == {"sent"}


@on_one_database
def test_each_period_is_reported_once_across_restarts_and_an_outage_as_one(rig):
    for minute in (59, 60, 61, 58, 62, DAY + 60, 4 * DAY + 90, 4 * DAY + 91):
        rig.restart()
        rig.tick(minute)

    assert periods(rig) == [(0, 60), (60, DAY + 60), (DAY + 60, 4 * DAY + 60)]


@on_one_database
def test_a_new_schedule_is_first_due_at_its_next_time(rig):
    rig.tick(60)
    rig.configure(CONFIG % "11:00")
    rig.tick(180)
    rig.tick(DAY + 120)

    assert periods(rig) == [(0, 60), (60, DAY + 120)]


@on_one_database
def test_no_report_is_due_for_the_time_before_it_was_configured(rig):
    rig.configure("receivers: {finance: {console: }}")
    rig.tick(1)
    rig.configure(CONFIG % "10:00")
    rig.tick(3 * DAY)
    assert periods(rig) == []

    rig.tick(3 * DAY + 60)
    assert periods(rig) == [(2 * DAY + 60, 3 * DAY + 60)]


@on_one_database
def test_a_report_that_cannot_be_made_stops_no_alert_and_is_tried_again(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(reports, "failures", lambda *_: 1 / 0)
        rig.tick(60, failed(59))
    assert [row.kind for row in rig.rows(tables.outbox)] == ["opened"]

    rig.tick(65)
    assert periods(rig) == [(0, 60)]


def test_a_report_counts_the_deadlines_of_the_receivers_own_dags(rig):
    rig.configure(CONFIG.replace("rules:", "rules:\n  - {name: late, when: dag_late, after: 5m}") % "10:00")
    results = [("etl", 10, True), ("etl", 20, False), ("a", 30, True), ("b", 40, True), ("etl", 60, False)]
    with rig.store.writing() as db:
        deadlines.record(
            db, (DeadlineResult("late", id_, None, at(minute), met) for id_, minute, met in results)
        )
        deadlines.count_passed(db, at(30))
        assert sum(counters.totals(db, deadlines.COUNTER).values()) == 3
    rig.tick(61)

    finance, growth = (word(*sent(rig, name), AMPLE) for name in ("finance", "growth"))
    assert "2 of 3 deadlines met." in finance.lead
    assert [(each.heading, each.lines) for each in finance.passages] == [
        ("Missed deadlines", ("etl: 1 time",))
    ]
    assert "1 of 1 deadline met." in growth.lead
