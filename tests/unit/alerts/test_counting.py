import pytest

from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.rules import Rate, Rule
from tests.support.dispatching import replay
from tests.support.timeline import at, event, failed, minute_of, minutes, succeeded


def changes(events, until=1000, **rule):
    found = replay(events, [Rule(**{"name": "rule", "when": "task_failed"} | rule)], at(until))
    return [(minute_of(change.at), change.reason or change.kind, change.count) for change in found]


def test_an_alert_opens_when_the_window_reaches_the_threshold_and_later_events_join():
    events = [failed(minute) for minute in (0, 60, 65, 70, 75)] + [succeeded(80)]
    assert changes(events, threshold=3, within=minutes(30)) == [(70, "opened", 3), (80, "recovered", 4)]


def test_an_event_exactly_one_window_old_is_outside_it():
    assert changes([failed(0), failed(30)], threshold=2, within=minutes(30)) == []


def test_a_success_takes_nothing_out_of_a_window():
    assert changes([failed(0), succeeded(1), failed(2)], threshold=2) == [(2, "opened", 2)]


def test_events_that_an_alert_took_do_not_count_again():
    events = [failed(0), failed(1), succeeded(2), failed(3)]
    assert changes(events, threshold=2) == [(1, "opened", 2), (2, "recovered", 2)]


def test_a_repeated_report_counts_once_at_its_earlier_time():
    events = [failed(5, run=0), failed(1, run=0), failed(3, run=0)]
    assert changes(events) == [(1, "opened", 1)]
    assert changes(events, threshold=2) == []


def test_retries_count_only_for_a_rule_that_asks():
    events = [event("retry", minute, run=0, attempt=minute) for minute in (1, 2)]
    events += [succeeded(3, run=0, attempt=3)]
    assert changes(events) == []
    assert changes(events, when="task_retried", threshold=2) == [(2, "opened", 2), (3, "recovered", 2)]


def test_a_rule_on_tries_counts_the_retried_ones_and_the_last():
    events = [
        event("retry", run + attempt, run=run, attempt=attempt) for run in (0, 10) for attempt in (1, 2)
    ]
    events += [succeeded(3, run=0, attempt=3), failed(13, run=10, attempt=3)]
    assert changes(events) == [(13, "opened", 1)]
    assert changes(events, when="task_try_failed", threshold=5) == [(13, "opened", 5)]


def test_a_threshold_for_each_run_counts_map_indexes():
    events = [failed(1, run=0, map_index=index) for index in range(4)]
    events += [failed(11, run=10, map_index=index) for index in range(60)]
    events += [succeeded(20, run=10, map_index=index, attempt=2) for index in range(60)]
    assert changes(events, threshold=11, per=("dag_id", "run_id")) == [
        (11, "opened", 11),
        (20, "recovered", 60),
    ]


def test_distinct_counts_values_and_skips_a_missing_one():
    events = [failed(0, pool="a"), failed(1, pool="a"), failed(2), failed(3, pool="b")]
    assert changes(events, distinct="pool", threshold=2) == [(3, "opened", 4)]


def test_each_tag_is_a_group_and_a_missing_one_groups_as_none():
    events = [failed(0, tags=("a", "b")), failed(1)]
    opened = replay(events, [Rule(name="rule", when="task_failed", per=("tag",))], None)
    assert [change.labels for change in opened] == [{"tag": "a"}, {"tag": "b"}, {"tag": None}]


@pytest.mark.parametrize(
    "no_recovery",
    [
        [succeeded(20, run=10, map_index=1)],
        [succeeded(20, run=5, map_index=0)],
        [succeeded(20, run=10, kind="dag")],
        [event("skipped", 20, run=20, map_index=0), succeeded(21, run=20, kind="dag")],
    ],
    ids=["a sibling index", "an older date", "its run ends green", "a later run skips it"],
)
def test_what_is_no_recovery(no_recovery):
    assert changes([failed(10, map_index=0), *no_recovery]) == [(10, "opened", 1)]


def test_a_whole_run_without_the_task_resolves_it():
    assert changes([failed(0), succeeded(9, kind="dag")])[-1] == (9, "recovered", 1)


def test_a_backfill_failure_is_resolved_only_in_its_own_run():
    events = [failed(0, run_type="backfill"), succeeded(5), succeeded(9, run=0, attempt=2)]
    assert changes(events)[-1] == (9, "recovered", 1)


def test_match_does_not_filter_successes():
    events = [failed(0, error="boom"), succeeded(5)]
    assert changes(events, match=Matcher({"error": ["b*"]}))[-1] == (5, "recovered", 1)


def test_an_alert_that_never_recovers_expires():
    assert changes([failed(0), failed(5)], expire_after=minutes(60))[-1] == (65, "expired", 2)


def test_a_closing_due_at_the_time_of_an_event_comes_first():
    assert changes([failed(0), failed(60)], until=60, per=()) == [
        (0, "opened", 1),
        (60, "quiet", 1),
        (60, "opened", 1),
    ]


def test_a_streak_is_one_tasks_failures_since_its_last_success():
    events = [failed(0), failed(1), succeeded(2), failed(3), failed(4, task_id="other"), failed(5)]
    assert changes(events, consecutive=True, threshold=3) == []
    events += [succeeded(6, task_id="other"), failed(7)]
    assert changes(events, consecutive=True, threshold=3) == [(7, "opened", 3)]


def test_a_streak_of_runs_is_not_ended_by_a_task():
    events = [failed(0, kind="dag"), succeeded(1), failed(2, kind="dag")]
    assert changes(events, when="dag_failed", consecutive=True, threshold=2) == [(2, "opened", 2)]


def test_a_rate_needs_its_share_of_enough_outcomes():
    rate = Rate(0.2, min_outcomes=10)
    assert changes([failed(minute) for minute in range(9)], rate=rate) == []
    successes = [succeeded(minute, task_id="other") for minute in range(12)]
    assert changes([*successes, failed(20), failed(21)], rate=rate) == []
    assert changes([*successes, failed(20), failed(21), failed(22)], rate=rate) == [(22, "opened", 3)]


def test_a_rate_of_one_error_is_taken_of_all_successes_in_the_window():
    events = [succeeded(0), *(succeeded(minute) for minute in (70, 71)), failed(72, error="boom")]
    only_boom = Matcher({"error": ["boom"]})
    assert changes(events, rate=Rate(0.33, 3), match=only_boom) == [(72, "opened", 1)]
    assert changes(events, rate=Rate(0.34, 3), match=only_boom) == []
