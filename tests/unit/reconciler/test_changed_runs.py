"""However much has changed, a pass reads a bounded part of it, and nothing is lost between the parts."""

import random

import pytest

from airflow_windsock.host.db import changes, runs, tables
from airflow_windsock.reconciler import changed_runs, outcomes, sweeps
from tests.support.reconciler_rig import HOUR, INSTALLED, ReconcilerRig, at

PART = 10
BUSY_RUNS = 60  # of one task each, so twice as many rows


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(sweeps, "SWEEP_ROWS", PART)
    monkeypatch.setattr(changed_runs, "BACKLOG_ROWS", PART)
    monkeypatch.setattr(runs, "REORDERED_IDS", 2)
    rig = ReconcilerRig(f"sqlite:///{tmp_path / 'airflow.db'}")
    rig.scan(0)
    return rig


@pytest.fixture
def tries_read(monkeypatch):
    """By each pass."""
    sizes, read = [], outcomes.read

    def counting(reading, profiles, changed, *others):
        sizes.append(len(changed))
        return read(reading, profiles, changed, *others)

    monkeypatch.setattr(outcomes, "read", counting)
    return sizes


def end_run(rig, number, seconds):
    rig.task("load", "success", ended=seconds, run=number)
    rig.run(number, "success", ended=seconds)


def be_busy(rig, start=0):
    for number in range(1, BUSY_RUNS + 1):
        end_run(rig, number, start + number)


def stored_runs(rig):
    return [int(event.run_id[1:]) for event in rig.stored if event.task_id == "load"]


def test_a_takeover_after_a_busy_time_finds_what_is_new_in_its_first_pass(rig, tries_read):
    be_busy(rig)
    rig.scan(100)
    end_run(rig, 100, 105)
    rig.restart()

    assert rig.scan(110) == [("load", "success"), (None, "success")]
    assert tries_read[-1] <= PART
    assert (rig.last.complete_until, rig.last.pending) == (at(110), False)


@pytest.mark.parametrize("takes_over", [False, True])
def test_a_sweep_in_parts_finds_the_oldest_late_commit(rig, tries_read, takes_over):
    be_busy(rig)
    rig.scan(100)
    rig.task("late", "success", ended=1, run=1)
    tries_read.clear()

    assert rig.scan(300) == []
    if takes_over:
        rig.restart()
    found = [each for number in range(15) for each in rig.scan(302 + number)]

    assert found == [("late", "success")]
    assert max(tries_read) <= PART
    assert rig.position["swept_until"] >= at(300).isoformat()


def test_a_short_outage_in_a_busy_time_is_read_in_order_and_in_parts(rig, tries_read):
    be_busy(rig)
    rig.restart()

    rig.scan(100)
    while rig.last.pending:
        rig.scan(100)

    assert stored_runs(rig) == list(range(1, BUSY_RUNS + 1))
    assert max(tries_read) <= 2 * PART


@pytest.fixture
def scans(monkeypatch):
    """The name of each query that has scanned the tables."""
    made = []

    def noting(name, query):
        return lambda *arguments: made.append(name) or query(*arguments)

    for name in ("by_run", "spans", "times_after_tries"):
        monkeypatch.setattr(changes, name, noting(name, getattr(changes, name)))
    return made


@pytest.mark.parametrize(("parts", "plans"), [(3, 1), (6, 1), (12, 2)])
def test_the_parts_of_a_backlog_share_their_scans(rig, monkeypatch, tries_read, scans, parts, plans):
    monkeypatch.setattr(changed_runs, "PARTS_PER_SCAN", 6)
    numbers = list(range(1, parts * PART + 2))
    for number in numbers:
        end_run(rig, number, number)
    rig.restart()

    rig.scan(HOUR)
    while rig.last.pending:
        rig.scan(HOUR)

    assert stored_runs(rig) == numbers
    assert len(rig.stored) == 2 * len(numbers)
    assert max(tries_read) <= 2 * PART
    assert len(scans) == 3 * plans + 2


def test_a_row_that_commits_late_into_a_planned_part_is_found(rig):
    be_busy(rig)
    rig.restart()
    rig.scan(200)
    end_run(rig, 100, 35)

    for seconds in range(201, 700, 20):
        rig.scan(seconds)

    assert sorted(stored_runs(rig)) == [*range(1, BUSY_RUNS + 1), 100]


def test_a_broad_mark_that_is_dated_ahead_causes_sweeps_only_for_a_moment(rig, scans):
    rig.request("patch_task_instance", HOUR, {"new_state": "failed", "include_past": True}, dag_id="etl")
    rig.scan(3)
    assert scans == ["by_run"]
    for seconds in range(6, 60, 3):
        rig.scan(seconds)

    assert len(scans) == 5


def test_a_failure_that_is_held_does_not_stop_the_backlog_behind_it(rig):
    rig.run(100)
    rig.task("waits", "failed", ended=0.01, run=100)
    for number in range(1, BUSY_RUNS + 1):
        end_run(rig, number, number / 50)
    rig.restart()

    for _ in range(BUSY_RUNS // PART + 1):
        rig.scan(2)

    assert stored_runs(rig) == list(range(1, BUSY_RUNS + 1))
    assert rig.scan(4) == [("waits", "failed")]


def test_a_clock_that_goes_back_past_a_busy_time_makes_no_pass_read_it_all(rig, tries_read, monkeypatch):
    monkeypatch.setattr(runs, "LATEST_ENTRIES", PART)
    be_busy(rig, start=HOUR)
    for number in range(1, BUSY_RUNS + 1):
        rig.add(tables.log, event="running", dttm=at(HOUR + number), dag_id="etl", run_id=f"r{number}")
    rig.scan(HOUR + 100)
    while rig.last.pending:
        rig.scan(HOUR + 100)
    tries_read.clear()

    rig.scan(10)
    end_run(rig, 100, HOUR + 101)

    assert rig.scan(12) == [("load", "success"), (None, "success")]
    assert max(tries_read) <= 2 * PART


@pytest.mark.parametrize("seed", range(2))
def test_nothing_is_lost_to_takeovers_late_commits_or_passes_that_were_not_stored(rig, seed):
    dice, now, expected = random.Random(seed), 0, set()
    for _ in range(12):
        now += dice.choice([2, 2, 40, 400, 2000])
        for _ in range(dice.choice([0, 3, 25])):
            run, state = len(expected) + 1, dice.choice(["success", "failed"])
            ended = max(now - dice.choice([0, 1, 20, 200]) * dice.random(), 1)
            rig.task("load", state, ended=ended, run=run)
            rig.run(run, state, ended=ended)
            expected.add((f"r{run}", state))
        if dice.random() < 0.3:
            rig.restart()
        if dice.random() < 0.3:
            rig.reconciler.scan(rig.position, [], INSTALLED, at(now))
        rig.scan(now)
    for seconds in range(0, 800, 16):
        rig.scan(now + seconds)

    for task_id in ("load", None):
        found = [(event.run_id, event.state) for event in rig.stored if event.task_id == task_id]
        assert sorted(found) == sorted(expected)


def test_a_success_that_is_read_with_an_earlier_part_of_a_backlog_comes_with_its_own(rig):
    for number in range(1, 3 * PART):
        end_run(rig, number, 10 * number)
    rig.run(100)
    rig.task("items", "failed", ended=1, run=100, map_index=0)
    rig.task("items", "success", ended=155, run=100, map_index=1)  # is read beside the failed item
    rig.restart()

    for seconds in range(HOUR, HOUR + 800, 50):
        rig.scan(seconds)

    assert [event.state for event in rig.stored if event.task_id == "items"] == ["failed", "success"]
