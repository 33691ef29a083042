"""Silences that start later, and maintenance windows with dates."""

import pytest

from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.config import ConfigError
from airflow_windsock.services import operations
from tests.support.pages import Website
from tests.support.rig import Rig, one_rule
from tests.support.timeline import at, failed, succeeded

ETL = {"match": {"dag_id": "etl"}, "comment": "upgrade"}


def silence(rig, now=0, **times):
    return operations.add_silence(rig.store, Matcher({"dag_id": ["etl"]}), "ana", "why", at(now), **times)


@pytest.fixture
def site(tmp_path):
    return Website(tmp_path)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_silence_holds_only_from_its_start_to_its_end(store, restarts):
    rig = Rig(store, one_rule(remind_every="30m"))
    silence(rig, starts_at=at(60), ends_at=at(120))
    for minute in (1, 59.9, 60, 90, 119, 120):
        if restarts:
            rig.restart()
        rig.tick(minute, *([failed(minute)] if minute == 59.9 else []))

    assert [(message.at, message.kind) for message in rig.notified()] == [
        (at(59.9), "opened"),
        (at(120), "reminder"),
    ]


def test_one_that_starts_at_once_holds_though_its_makers_clock_is_ahead(site):
    silence(site.rig, now=5, ends_at=at(60))
    site.rig.tick(1, failed(1))

    assert site.rig.briefs() == []


def test_a_success_before_the_start_does_not_end_it(site):
    silence(site.rig, starts_at=at(60), until_success=True)
    site.rig.tick(1, succeeded(1, kind="dag", task_id=None))
    site.rig.tick(61, failed(61))

    assert site.rig.briefs() == []


def test_the_api_and_the_alerts_page_list_it_as_upcoming(site):
    site.rig.tick(0, failed(0))
    added = site.api("/silences", ETL | {"from": "2026-03-02T10:00Z", "for": "1h"}).json()

    assert (added["active"], added["upcoming"], added["ends_at"]) == (False, True, "2026-03-02T11:00:00Z")
    assert site.api("/silences").json()["silences"] == [added]
    assert site.api("/alerts/1").json()["silenced"] == "no"
    assert "Upcoming silence by admin, from Mar 02, 10:00 UTC" in site.get("/alerts/1").text

    assert site.api("/silences/1", method="DELETE").status_code == 204
    site.rig.tick(61)
    assert site.api("/silences").json()["silences"] == []
    assert site.api("/alerts/1").json()["silenced"] == "no"


def test_a_start_that_has_passed_means_now(site):
    added = site.api("/silences", ETL | {"from": "2026-03-02T08:30Z", "for": "1h"}).json()

    assert (added["starts_at"], added["ends_at"]) == ("2026-03-02T09:00:00Z", "2026-03-02T09:30:00Z")


@pytest.mark.parametrize(
    ("fields", "refusal"),
    [
        ({"from_": "2026-03-03T10:00", "until": "2026-03-03T09:00"}, "not after the start"),
        ({"from_": "2062-03-03T10:00"}, "starts within 366d"),
        ({"from_": "9999-12-31T23:00"}, "Check its year"),
        ({"from_": "soon"}, "is not a date"),
        ({"until": "2026-03-03T10:00", "timezone": "Mars/Olympus"}, "is not a time zone"),
    ],
)
def test_the_form_names_a_wrong_time(site, fields, refusal):
    page = site.post("/silences", label="dag_id", glob="etl", comment="why", for_="2h", **fields)

    assert refusal in page.text
    assert site.api("/silences").json()["silences"] == []


def with_window(keys):
    return f"{one_rule()}maintenance: [{{name: w, {keys}}}]"


@pytest.mark.parametrize(
    ("keys", "start", "end"),
    [
        ("dates: 2026-03-03", "03-03T00:00", "03-04T00:00"),
        ("dates: [2026-01-01, 2026-03-04, 2026-03-03]", "03-03T00:00", "03-05T00:00"),
        ("dates: [2026-03-03], from: 22:00, to: 2am, timezone: Asia/Tokyo", "03-03T13:00", "03-03T17:00"),
        ("from: 2026-03-03, to: 2026-03-05", "03-03T00:00", "03-06T00:00"),
        ("from: 2026-03-28T18:00, to: 2026-03-30 6am, timezone: Europe/Berlin", "03-28T17:00", "03-30T04:00"),
    ],
)
def test_a_window_takes_dates(tmp_path, keys, start, end):
    [window] = Website(tmp_path, with_window(keys)).api("/silences/maintenance").json()["windows"]

    assert (window["starts_at"], window["ends_at"]) == (f"2026-{start}:00Z", f"2026-{end}:00Z")


def test_a_window_with_dates_holds_once(tmp_path):
    site, week = Website(tmp_path, with_window("dates: 2026-03-02, from: 09:30, to: 10:00")), 7 * 1440
    site.rig.tick(29, failed(29, dag_id="a"))
    site.rig.tick(30, failed(30))
    site.rig.tick(60)
    site.rig.tick(week + 30, failed(week + 30, dag_id="b"))

    assert site.rig.briefs() == [(29, "opened"), (60, "opened"), (week + 30, "opened")]
    assert site.api("/silences/maintenance").json()["windows"] == []


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("dates: 2026-03-03, days: mon", "Keep one of them"),
        ("from: 2026-03-03 10:00, to: 12:00", "Give both one"),
        ("from: 2026-03-03, to: 2026-03-04, days: mon", 'Remove "days"'),
        ("from: 2026-03-03 10:00, to: 2026-03-02", "is not after"),
        ("from: 2026-03-03T10:00Z, to: 2026-03-04", 'give it as "timezone"'),
        ("from: 03/04/2026, to: 2026-03-04", "Write the year first"),
        ("from: 3 March 2026, to: 2026-03-04", "Write the year first"),
        ("dates: 9999-12-31", "Check its year"),
    ],
)
def test_a_mistake_in_a_window_is_named(site, keys, problem):
    with pytest.raises(ConfigError, match=problem):
        site.rig.configure(with_window(keys))
