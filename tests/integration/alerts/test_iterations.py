"""Which successes resolve the failure of one iteration of a loop, in a real engine and store."""

import pytest

from airflow_windsock.model.loops import Iteration
from tests.support.rig import Rig, one_rule
from tests.support.timeline import failed, succeeded


def iteration(number, region="a"):
    return {"iteration": Iteration(number, region, number)}


@pytest.fixture
def rig(store):
    return Rig(store, one_rule(settle="0s"))


@pytest.mark.parametrize("failure_comes_late", [False, True])
def test_only_the_same_iteration_resolves_a_failure(rig, failure_comes_late):
    failure = [failed(1, run=0, **iteration(1))]
    successes = [succeeded(2, run=0, **iteration(2))]
    for minute, events in enumerate([successes, failure] if failure_comes_late else [failure, successes], 3):
        rig.tick(minute, *events)
    rig.restart()
    rig.tick(5, succeeded(5, run=0, kind="dag"))
    assert rig.alerts() == [(1, None)]

    rig.tick(60, succeeded(60, **iteration(1, "b")))
    assert rig.alerts() == [(1, "recovered")]


def test_a_run_whose_loop_ends_sooner_resolves_a_later_iterations_failure(rig):
    rig.tick(1, failed(1, **iteration(3)))
    rig.tick(60, succeeded(60, **iteration(1, "b")))
    assert rig.alerts() == [(1, None)]
    rig.tick(61, succeeded(61, run=60, kind="dag"))
    assert rig.alerts() == [(1, "recovered")]
