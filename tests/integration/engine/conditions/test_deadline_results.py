"""Each deadline is counted once, as met or as missed, after it has passed."""

import re

import pytest

from tests.integration.engine.conditions.test_deadlines import BY_TEN, DAY, TASK_BY_TEN, finish, start
from tests.support.timeline import START, at, event


@pytest.fixture(params=[BY_TEN, TASK_BY_TEN], ids=["dag", "task"])
def rig(rig_with, request):
    match = request.param.get("match", {}) | {"dag_id": "by_hand"}
    rig = rig_with(request.param | {"match": match})
    rig.poll_at(START)
    return rig


def succeed(rig, run, minute, *, seen_at=None, **labels):
    finish(rig, run, minute, "success")
    outcomes = (
        event("success", minute, **run, **labels, **own) for own in ({"task_id": "post"}, {"kind": "dag"})
    )
    rig.poll_at(at(seen_at or minute), *outcomes)


def met_and_missed(rig):
    series = r'windsock_deadlines_total\{dag_id="by_hand",result="\w+",rule="\w+_late"\} (\d+)'
    counted = tuple(map(int, re.findall(series, rig.metrics())))
    totals = rig.sql("SELECT deadlines_met, deadlines_missed FROM windsock_daily_totals ORDER BY day DESC")
    assert (counted, rig.fault()) == (totals[0], None)
    return counted


def test_each_day_counts_once_when_its_deadline_has_passed(rig):
    succeed(rig, start(rig, 1), 10)
    succeed(rig, start(rig, 20), 30)
    assert met_and_missed(rig) == (0, 0)
    rig.poll_at(at(61))
    assert met_and_missed(rig) == (1, 0)

    succeed(rig, start(rig, DAY), DAY + 10)
    late = start(rig, DAY + 20)
    rig.restart()
    rig.poll_at(at(DAY + 61))
    assert met_and_missed(rig) == (1, 1), "one of the day's two runs is late"
    succeed(rig, late, DAY + 70)
    assert met_and_missed(rig) == (1, 1)

    rig.update("dag_run", late, clear_number=1, queued_at=at(DAY + 80))
    succeed(rig, late, DAY + 90, attempt=2)
    rig.poll_at(at(2 * DAY + 61))
    assert met_and_missed(rig) == (1, 1), "a rerun has no deadline of its own"

    succeed(rig, start(rig, 3 * DAY), 3 * DAY + 65, seen_at=3 * DAY + 300)
    assert met_and_missed(rig) == (1, 2), "it was late while no engine ran"


def test_what_was_stored_before_there_were_totals_is_counted(rig):
    succeed(rig, start(rig, 1), 10)
    rig.poll_at(at(DAY + 10), *finish(rig, start(rig, DAY), DAY + 10, "failed"))
    rig.poll_at(at(DAY + 61))
    for table in ("deadlines", "run_ends", "daily_totals", "totalled_dags", "counters"):
        rig.sql(f"DELETE FROM windsock_{table}")
    rig.sql("DELETE FROM windsock_notes WHERE name IN ('totals_seq', 'deadlines_seq')")

    rig.restart()
    rig.poll_at(at(DAY + 62))

    assert met_and_missed(rig) == (1, 1)
