"""The page, the API, the CSV and the command show the same figures."""

import csv
import json
from io import StringIO

import pytest
from typer.testing import CliRunner

from airflow_windsock.alerts.conditions.deadline_results import DeadlineResult
from airflow_windsock.cli import app
from airflow_windsock.cli import reliability as command
from airflow_windsock.model.dags import Dag
from airflow_windsock.store import deadlines
from tests.support.pages import ROOT, Website
from tests.support.timeline import at
from tests.support.two_teams import ADMIN, CONFIG, DAGS, ETL_ONLY, THEIRS, outcome

DAY = 24 * 60
FORMULAS = ("=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "a;=1", "a\n=1", 'a;"=1', "\uff1d1", "<b>é")
IDLE = [Dag(f"idle_{number:02}", (text,), ("idle",)) for number, text in enumerate(FORMULAS * 5)]
WEEK = "?period=7d"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Two weeks. In the second, etl takes twice as long, and fails once."""
    site = Website(tmp_path_factory.mktemp("reliability"), CONFIG)
    site.rig.airflow.dags = lambda now: [*DAGS, *IDLE]
    with site.rig.store.writing() as db:
        deadlines.record(
            db, (DeadlineResult("late", "etl", None, at(day * DAY), day != 9) for day in range(14))
        )
        deadlines.count_passed(db, at(14 * DAY))
    etl = (
        outcome("failed" if day == 9 else "success", day * DAY, kind="dag", duration=600.0 * (1 + day // 7))
        for day in range(14)
    )
    payroll = outcome("success", 12 * DAY + 30, "payroll", kind="dag", duration=5.0)
    site.rig.tick(13 * DAY + 1, *etl, payroll)
    while not site.api("/dags").json()["complete"]:
        site.rig.wait(20)
    return site


@pytest.fixture
def site(filled):
    filled.access = ADMIN
    return filled


@pytest.fixture
def run(site, monkeypatch):
    monkeypatch.setattr(command, "wall_clock", lambda: site.rig.now)
    return lambda *arguments: CliRunner().invoke(app, ["reliability", "--config", str(site.file), *arguments])


def ids(site, query):
    return [dag["dag_id"] for dag in site.api(f"/dags{WEEK}&{query}").json()["dags"]]


def test_the_api_gives_each_figure_and_its_change(site):
    found = site.api(f"/dags{WEEK}").json()

    assert (found["previous_since"], found["since"], found["until"]) == (
        "2026-03-02",
        "2026-03-09",
        "2026-03-15",
    )
    assert (len(found["dags"]), found["total_entries"], found["totals"]["runs"]) == (50, 57, 8)
    etl = found["dags"][0]
    assert (etl["dag_id"], etl["runs"], etl["success_rate"]) == ("etl", 7, 6 / 7)
    assert (etl["deadlines_met"], etl["deadlines"], etl["mean_recovery_seconds"]) == (6, 7, 86400)
    assert (etl["median_seconds"], etl["usual_finish"]) == (pytest.approx(1200, rel=0.02), "09:00:00")
    assert etl["change"] == pytest.approx(
        {"success_rate": -1 / 7, "deadline_rate": -1 / 7, "median": 1}, rel=0.08
    )


def test_the_page_shows_them_with_a_way_to_the_rest(site):
    page = site.get(f"/dags{WEEK}")

    assert "etl data 7 85.7% -14.3 pts 20m +103% 20m 09:00 UTC 6 of 7 -14.3 pts 1d" in page.text
    assert "1 to 50 of 57" in page.text
    assert ("b", {}) not in page.elements
    [rest] = [link for link in page.values("href") if "offset=50" in link]
    assert "51 to 57 of 57" in site.get(rest.removeprefix(ROOT)).text
    assert f"{ROOT}/dags" in site.get("/").values("href")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *((f"sort={key}", ["etl", "payroll"]) for key in ("success_rate", "runs", "median", "p95")),
        *((f"sort={key}", ["etl", "idle_00"]) for key in ("dag_id", "change", "deadlines", "recovery")),
        ("sort=finish", ["payroll", "etl"]),
        ("order=desc", ["payroll", "etl"]),
        ("offset=1", ["payroll", "idle_00"]),
        ("owner=wages", ["payroll"]),
        ("tag=prod&since=&until=", ["etl"]),
        ("tag=prod&owner=wages", []),
    ],
)
def test_sorting_and_filters(site, query, expected):
    assert ids(site, f"limit=2&{query}") == expected
    assert site.get(f"/dags?{query}").status == 200


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("since=03/04/2026", "since: this is not a date"),
        ("until=2026-02-30", "until: this is not a date"),
        ("since=2026-03-10&until=2026-03-09", "is after the period's last day"),
        ("until=0001-01-01", "kept for 13 months"),
        ("sort=luck", "sort"),
    ],
)
def test_a_bad_choice_is_named(site, query, cause):
    for path in ("/dags", "/dags.csv"):
        answer, page = site.api(f"{path}?{query}"), site.get(f"{path}?{query}")
        assert (answer.status_code, page.status) == (422, 422)
        assert cause in answer.json()["detail"]
        assert cause in page.text


def test_a_limited_user_sees_and_sums_only_their_own_dags(site):
    site.access = ETL_ONLY

    assert site.api(f"/dags{WEEK}").json()["totals"]["runs"] == 7
    assert ids(site, "owner=wages") == []
    for path in ("/dags", "/dags.csv", "/api/v1/dags", "/api/v1/dags.csv"):
        text = site.client.get(ROOT + path).text
        assert "etl" in text
        assert not [word for word in THEIRS if word in text]
    site.access = None
    assert site.api("/dags.csv").status_code == 401


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_of_the_csv_is_a_formula(site, delimiter):
    text = site.api("/dags.csv?tag=idle").content.decode("utf-8-sig")

    rows = list(csv.reader(StringIO(text), delimiter=delimiter))
    assert len(rows) == 1 + len(IDLE)
    assert not [cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@\uff1d"))]


def test_the_command_prints_the_same(site, run):
    as_csv, table = run("--period", "7d", "--csv").stdout, run("--period", "7d").stdout

    assert json.loads(run("--json").stdout) == site.api("/dags?limit=200").json()
    assert as_csv.splitlines() == site.api(f"/dags.csv{WEEK}").content.decode("utf-8-sig").splitlines()
    assert next(csv.DictReader(StringIO(as_csv)))["change_success_rate"] == "-0.1429"
    assert "etl 7 85.7% (-14.3 pts) 20m (+103%) 20m 09:00 6 of 7 (-14.3 pts) 1d" in " ".join(table.split())
    assert "57 DAGs, 8 runs, 87.5% succeeded, 6 of 7 deadlines met" in table
    assert "Add --all for the other 7 DAGs." in table
    assert [run(*each).exit_code for each in (["--sort", "luck"], ["--since", "soon"])] == [2, 1]
