import json
from threading import Event

import pytest

from airflow_windsock.host.timetables import in_time


def form(name, **settings):
    return json.dumps({"__type": name, "__var": settings})


def test_a_custom_timetable_that_hangs_is_given_up_for_every_dag_and_costs_no_other():
    released, asked = Event(), []
    nested = form("airflow.timetables.assets.AssetOrTimeSchedule", timetable={"__type": "ours.Hangs"})

    with pytest.raises(TimeoutError, match="no answer"):
        in_time(nested, lambda: released.wait(30), limit=0)
    with pytest.raises(TimeoutError, match="no answer"):
        in_time(form("ours.Hangs", hour=8), lambda: asked.append("again"))
    released.set()

    assert asked == []
    assert in_time(form("ours.Answers"), lambda: "08:00") == "08:00"
