"""The daily totals equal a naive count of the runs, whatever happens to the runs or to the engine."""

import math
import random
from datetime import timedelta
from statistics import mean

import pytest

from airflow_windsock.engine import totals as engine_totals
from airflow_windsock.model.access import Access
from airflow_windsock.model.totals import KEPT
from airflow_windsock.services import totals
from airflow_windsock.store import daily_totals, tables
from airflow_windsock.store.leases import LeaderElector, LeaseLostError
from airflow_windsock.views.reliability import reliability
from airflow_windsock.views.viewer import Viewer
from tests.support.rig import Rig, one_rule
from tests.support.timeline import START, at, event

DAY = 24 * 60
on_one_database = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)


def ended(state, minute, **labels):
    return event(state, minute, kind="dag", **{"duration": 60.0} | labels)


def figures(rig, **choices):
    viewer = Viewer(None, Access("admin", None, None), rig.now)
    vars(viewer)["store"] = rig.store
    view = reliability(viewer, **choices)
    assert view.complete
    return {dag.dag_id: dag for dag in view.dags}


@pytest.fixture
def rig(store, monkeypatch):
    monkeypatch.setattr(engine_totals, "SECONDS_PER_PASS", math.inf)
    return Rig(store, one_rule() + "retention: 1d")


def random_ends(chance, days):
    """Each end, with the minute at which it is reported. Some runs are cleared or marked, days later."""
    for dag_id in ("etl", "a", "b"):
        for run in chance.sample(range(days * DAY), 40):
            minute, attempt, state = run, 1, chance.choice(["success", "success", "failed"])
            labels = {
                "dag_id": dag_id,
                "run": run,
                "run_type": chance.choice(["scheduled"] * 5 + ["backfill"]),
            }
            while True:
                duration = 1 + chance.lognormvariate(5, 2)
                yield (
                    minute + chance.choice([0, 0, DAY]),
                    ended(state, minute, attempt=attempt, duration=duration, **labels),
                )
                if chance.random() < 0.15:
                    minute, state = (
                        minute + chance.uniform(1, 3 * DAY),
                        "failed" if state == "success" else "success",
                    )
                    yield minute, ended(state, minute, attempt=attempt, marked_by="erin", **labels)
                if chance.random() < 0.8:
                    break
                minute, attempt = minute + chance.uniform(1, 5 * DAY), attempt + 1
                state = chance.choice(["success", "failed"])


def naive(ends, since, until):
    ends = sorted(ends, key=lambda each: each.at)
    shown = [
        each for each in {each.run_id: each for each in ends}.values() if since <= each.at.date() <= until
    ]
    successes = [each for each in shown if each.state == "success"]
    durations = sorted(each.duration for each in successes if not each.marked_by)
    recoveries, failing_since = [], None
    for each in (each for each in ends if each.run_type != "backfill"):
        if each.state == "failed":
            failing_since = failing_since or each.at
            continue
        if failing_since and since <= each.at.date() <= until:
            recoveries.append((each.at - failing_since).total_seconds())
        failing_since = None

    def percentile(percent):
        exact = durations[math.ceil(len(durations) * percent / 100) - 1] if durations else None
        return exact and pytest.approx(exact, rel=0.02, abs=0.03)

    recovery = pytest.approx(mean(recoveries), abs=1) if recoveries else None
    return len(shown), len(successes), percentile(50), percentile(95), len(recoveries), recovery


def stated(dag):
    return (
        dag.runs,
        dag.succeeded,
        dag.median_seconds,
        dag.p95_seconds,
        dag.recoveries,
        dag.mean_recovery_seconds,
    )


@pytest.mark.parametrize(
    ("store_url", "seed"),
    [("sqlite", 1), ("sqlite", 2), ("sqlite", 3), ("postgres", 4), ("mysql", 5)],
    indirect=["store_url"],
)
def test_the_figures_are_those_of_a_naive_count(rig, monkeypatch, seed):
    monkeypatch.setattr(totals, "RUNS_PER_BATCH", 7)
    monkeypatch.setattr(totals, "DAYS_PER_BATCH", 3)
    chance, reported = random.Random(seed), []
    waiting = list(random_ends(chance, 16))
    for minute in range(0, 25 * DAY, 2 * DAY):
        new = [each for when, each in waiting if when <= minute and each not in reported]
        reported += new
        if chance.random() < 0.4:
            rig.lease.release()
            rig.lease = LeaderElector(rig.store).try_acquire()
            rig.restart()
        rig.tick(minute, *chance.sample(new * 2, 2 * len(new)))

    assert len(rig.rows(tables.events)) < len(reported) / 2, "most events are pruned"
    assert any(row.replaced for row in rig.rows(tables.run_ends))
    for _ in range(10):
        since, until = sorted(START.date() + timedelta(days=chance.randrange(25)) for _ in range(2))
        before = since - timedelta(days=1)
        found = figures(rig, since=str(since), until=str(until))
        assert found.keys() == {"etl", "a", "b"}
        for dag_id, dag in found.items():
            own = [each for each in reported if each.dag_id == dag_id]
            assert stated(dag) == naive(own, since, until)
            assert stated(dag.previous) == naive(own, before - (until - since), before)


@on_one_database
@pytest.mark.parametrize(
    ("minutes", "usual"),
    [
        ([61, 64, 66, 67, 400], "10:05:00"),
        ([890, 895, 900, 905, 910], "00:00:00"),
        ([0, 300, 600, 900, 1200], "None"),
    ],
)
def test_the_usual_finish_is_the_median_around_the_clock(rig, minutes, usual):
    backfills = [ended("success", 700 + minute, run_type="backfill") for minute in range(9)]
    rig.tick(6 * DAY, *(ended("success", day * DAY + each) for day, each in enumerate(minutes)), *backfills)

    assert str(figures(rig)["etl"].usual_finish) == usual


@on_one_database
def test_an_engine_that_loses_the_lease_halfway_leaves_the_rest_to_the_next(rig, monkeypatch):
    def take_over(*arguments):
        monkeypatch.undo()
        rig.lease.release()
        return totals.add_days(*arguments)

    monkeypatch.setattr(totals, "add_days", take_over)
    with pytest.raises(LeaseLostError):
        rig.tick(5, ended("failed", 1), ended("success", 2))
    rig.lease = LeaderElector(rig.store).try_acquire()
    rig.restart()
    rig.tick(6)

    assert (figures(rig)["etl"].runs, figures(rig)["etl"].recoveries) == (2, 1)


@on_one_database
def test_totals_that_were_computed_before_another_change_are_not_stored(rig):
    with rig.store.writing() as db:
        daily_totals.mark_stale(db, [("etl", at(0))])
        stale = daily_totals.stale(db, START.date(), 10)
        daily_totals.mark_stale(db, [("etl", at(DAY))])
        daily_totals.replace(db, stale, {"etl": []})

        assert daily_totals.stale(db, START.date(), 10).since == START.date()


def test_totals_are_kept_for_13_months_and_no_longer(rig):
    rig.tick(1, *(ended("success", (day - KEPT.days) * DAY) for day in range(5)))
    assert figures(rig, period="13mo")["etl"].runs == 4
    rig.tick(2 * DAY)

    assert figures(rig, period="13mo")["etl"].runs == 2
    assert figures(rig, since="2001-01-01")["etl"].previous is None
    assert len(rig.rows(tables.run_ends)) == 2
    assert [row.succeeded for row in rig.rows(tables.daily_totals)] == [2, 3, 4]


def test_a_dag_that_has_not_run_for_13_months_leaves_no_row(rig):
    old = ended("success", (1 - KEPT.days) * DAY, dag_id="generated")
    rig.tick(1, old, ended("success", 0))
    assert len(rig.rows(tables.daily_totals)) == 2
    rig.tick(2 * DAY)

    for table in (tables.daily_totals, tables.totalled_dags):
        assert [row.dag_id for row in rig.rows(table)] == ["etl"]
    rig.tick(3 * DAY, ended("failed", 3 * DAY, dag_id="generated"))
    assert stated(figures(rig, period="13mo")["generated"])[:2] == (1, 0)


def test_a_run_that_is_marked_back_and_forth_counts_with_its_last_mark(rig):
    rig.tick(0, ended("success", 0))
    for minute, state in enumerate(["failed", "success", "failed", "success"], 1):
        mark = ended(state, minute, run=0, cause="manual", marked_by="erin")
        rig.airflow.marks = [mark]
        rig.tick(minute, mark)
        rig.tick(minute + 0.5)  # scans overlap
        assert stated(figures(rig)["etl"])[:2] == (1, state == "success")

    assert (len(rig.rows(tables.events)), len(rig.rows(tables.run_ends))) == (2, 5)
    assert figures(rig)["etl"].recoveries == 2
