import random
from collections import Counter

import pytest

from airflow_windsock.alerts.recovery import TrackedFailure
from airflow_windsock.alerts.windows import Counted, window_for
from tests.support.dispatching import rule
from tests.support.timeline import failed, minutes

LEVELS = [
    ({}, len),
    ({"distinct": "tag"}, lambda events: len({tag for event in events for tag in event.tags})),
    ({"consecutive": True}, lambda events: max(Counter(event.task_id for event in events).values())),
]


@pytest.mark.parametrize(("keys", "level"), LEVELS)
def test_in_any_order_of_arrival_a_failure_takes_the_first_window_that_it_fills(keys, level):
    def first_full(waiting):
        for end, last in enumerate(waiting, start=1):
            held = [each for each in waiting[:end] if each.event.at > last.event.at - minutes(5)]
            if level([each.event for each in held]) >= 3:
                return held, waiting[end:]
        return [], []

    dice, taken_so_far = random.Random(0), 0
    window, waiting = window_for(rule(threshold=3, within=minutes(5), **keys)), []
    for seq in range(1000):
        tags = tuple(dice.sample("wxyz", dice.choice([0, 1, 1, 2])))
        event = failed(dice.randrange(40), task_id=dice.choice("abc"), tags=tags)
        counted = Counted(TrackedFailure.of(seq, event), event)
        window.add(counted)
        waiting = sorted([*waiting, counted], key=lambda each: each.event.at)
        taken, later = window.take_if_full(counted)
        assert (taken, later) == first_full(waiting)
        waiting = [each for each in waiting if each not in taken + later]
        taken_so_far += len(taken)
    assert taken_so_far > 100
