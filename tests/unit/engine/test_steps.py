from datetime import timedelta

import pytest

from airflow_windsock.engine.steps import PartialError, Step
from airflow_windsock.store.leases import LeaseLostError
from tests.support.timeline import START

SECOND = timedelta(seconds=1)


@pytest.fixture
def step():
    return Step("count sheep", 2 * SECOND, 8 * SECOND)


def attempts(step, seconds, error=None):
    """Those of the seconds at which the step does its work, which raises the error."""
    made = []

    def work():
        made.append(second)
        if error:
            raise error

    for second in seconds:
        step.run(START + second * SECOND, work)
    return made


def test_it_runs_once_in_a_period_and_when_the_clock_goes_back(step):
    assert attempts(step, [0, 1, 2, 3, -100, -99, -98]) == [0, 2, -100, -98]


def test_failures_double_the_wait_up_to_a_limit_and_a_success_ends_it(step):
    assert attempts(step, range(30), OSError("no sheep")) == [0, 2, 6, 14, 22]
    assert (step.fault, step.failing_since) == ("Cannot count sheep: OSError: no sheep", START)

    assert attempts(step, range(30, 35)) == [30, 32, 34]
    assert (step.fault, step.failing_since) == (None, None)


@pytest.mark.parametrize(("error", "expected"), [(None, [1]), (OSError(), [])])
def test_hurrying_cuts_a_period_short_but_no_back_off(step, error, expected):
    attempts(step, [0], error)
    step.hurry()

    assert attempts(step, [1]) == expected


def test_a_fault_is_logged_when_it_begins_or_changes(step, caplog):
    for start, error in enumerate([OSError("a"), OSError("b"), None, OSError("b")]):
        attempts(step, range(100 * start, 100 * start + 100), error)

    assert [message.splitlines()[0][-1] for message in caplog.messages] == ["a", "b", "b"]


def test_a_part_that_fails_is_a_fault_without_a_back_off(step):
    assert attempts(step, range(7), PartialError({"count lambs": OSError("asleep")})) == [0, 2, 4, 6]
    assert step.fault == "Cannot count lambs: OSError: asleep"


def test_a_lost_lease_is_raised(step):
    with pytest.raises(LeaseLostError):
        attempts(step, [0], LeaseLostError())
