"""What the pages, the API and `explain` show of causes and forecasts, and to whom."""

from dataclasses import replace

import pytest

from airflow_windsock.alerts.conditions.causes import DagForecast
from airflow_windsock.alerts.conditions.occurrences import Occurrence
from airflow_windsock.model.access import Access
from airflow_windsock.model.chains import ChainStep, DeadlineAtRisk
from airflow_windsock.model.events import Context
from airflow_windsock.services import operations
from airflow_windsock.store import occurrences
from tests.support.pages import ROOT
from tests.support.timeline import at, minutes
from tests.support.two_teams import CONFIG, ETL_ONLY, PAYROLL, THEIRS, outcome, two_teams

RULE = '  - {name: soon, when: dag_at_risk, match: {dag_id: etl}, by: "11:00", notify: team}\n'
WARNING = 5


def waiting_for_payroll(folder, store_url=None):
    """`etl` waits for the other team's `payroll`, which has failed. It is stored as a poll would store it."""
    site = two_teams(folder, store_url, CONFIG + RULE)
    failed_run = outcome("failed", 2, "payroll").run_id
    chain = (
        ChainStep("etl", "", "load", "waiting", usual=minutes(25)),
        ChainStep("etl", "", None, "waiting", asset="<b>ledger</b>"),
        ChainStep("payroll", failed_run, "load", "failed", at(2), minutes(10)),
    )
    event = replace(
        outcome("failed", 3, kind="dag"),
        kind="condition",
        rule="soon",
        run_key="key@1",
        error="Due by 11:00.",
        error_type="dag_at_risk",
        context=Context(waits_for=chain),
    )
    at_risk = {"payroll": {failed_run: {"load": [DeadlineAtRisk("etl", at(120), "11:00")]}}}
    with site.rig.store.writing() as db:
        occurrences.save(db, {}, {"key": Occurrence("hash", event, chain=chain)})
        occurrences.AT_RISK.put(db, at_risk)
    site.rig.tick(3, event)
    return site


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(operations, "ENGINE_SECONDS", 0)
    return waiting_for_payroll(tmp_path)


def test_the_page_and_the_api_follow_the_chain_to_the_root_and_its_alert(tmp_path, store_url, monkeypatch):
    monkeypatch.setattr(operations, "ENGINE_SECONDS", 0)
    site = waiting_for_payroll(tmp_path, store_url)
    site.post(f"/alerts/{PAYROLL}/ack")
    site.rig.tick(4)

    page = site.get(f"/alerts/{WARNING}")
    assert "ValueError: overdrawn (owner wages, acknowledged by admin)." in page.text
    assert all(each in page.text for each in ("What it waits for", "usually 25", "needs <b>ledger</b>"))
    assert f"{ROOT}/alerts/{PAYROLL}" in page.values("href")
    alert = site.api(f"/alerts/{WARNING}").json()
    assert [(step["dag_id"], step["state"], step["usual_seconds"]) for step in alert["chain"]] == [
        ("etl", "waiting", 1500),
        ("etl", "waiting", None),
        ("payroll", "failed", 600),
    ]
    assert alert["root_cause"]["alert_id"] == PAYROLL
    assert "Puts at risk etl, due 11:00" in site.get(f"/alerts/{PAYROLL}").text


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_limited_user_sees_only_that_another_dag_is_in_the_way(site, has_ended):
    if has_ended:
        with site.rig.store.writing() as db:
            occurrences.save(db, occurrences.load(db), {})
    site.access = ETL_ONLY
    assert "Another DAG, which you may not read" in site.get(f"/alerts/{WARNING}").text
    assert ("Waiting for another DAG." in site.get(f"/alerts/{WARNING}").text) != has_ended
    for path in (f"/alerts/{WARNING}", "/dags/etl", "/rules/soon", "/alerts"):
        shown = site.get(path).html + site.api(path).text
        assert [word for word in THEIRS if word in shown] == [], path


def test_a_limited_user_sees_only_that_another_dag_is_at_risk(site):
    site.access = Access("wages", frozenset({"payroll"}), frozenset())
    [failure] = site.api(f"/alerts/{PAYROLL}").json()["failures"]
    assert failure["facts"]["Puts at risk"] == "another DAG"


@pytest.mark.parametrize(
    ("forecast", "words"),
    [
        (DagForecast("too_little_history", at(120)), "too little history to predict anything"),
        (
            DagForecast("on_course", at(120), at(60)),
            "not at risk, with a finish expected at 2026-03-02 10:00",
        ),
        (None, "no run is awaited within a day"),
    ],
)
def test_the_explanation_gives_the_forecast_or_why_there_is_none(site, forecast, words):
    with site.rig.store.writing() as db:
        occurrences.FORECASTS.put(db, {"soon": {"etl": forecast} if forecast else {}})
    assert words in site.get("/dags/etl").text
