from tests.support.dispatching import notified
from tests.support.timeline import failed, minutes, succeeded


def test_ten_map_indexes_are_one_opening_and_one_summary():
    events = [failed(index / 60, run=0, map_index=index) for index in range(10)]
    opening, summary = notified(events)
    assert (opening.brief, summary.brief) == ((0, "opened"), (10, "follow_up"))
    assert (summary.news_count, summary.heading.count) == (9, 10)


def test_the_list_of_map_indexes_is_capped_and_the_count_is_not():
    (opening,) = notified([failed(0, map_index=index) for index in range(60)])
    assert (opening.entries[0].count, opening.entries[0].map_indexes) == (60, tuple(range(20)))


def test_more_of_the_same_is_summed_up_at_doubling_intervals_up_to_four_hours():
    messages = notified([failed(minute) for minute in range(800)])
    assert [message.minute for message in messages] == [0, 10, 30, 70, 150, 310, 550, 790, 1030]
    assert sum(message.news_count for message in messages) == 800


def test_a_failure_after_a_long_pause_is_notified_at_once():
    assert [message.brief for message in notified([failed(0), failed(1440)])] == [
        (0, "opened"),
        (1440, "follow_up"),
    ]


def test_a_new_task_or_run_type_is_notified_within_a_minute():
    messages = notified([failed(0), failed(2, task_id="other"), failed(4, run_type="manual")])
    assert [message.minute for message in messages] == [0, 2.5, 4.5]


def test_a_recovery_is_notified_once_it_has_held():
    assert [message.brief for message in notified([failed(0), succeeded(5)])] == [
        (0, "opened"),
        (15, "recovered"),
    ]


def test_a_reopening_cancels_the_recovery_and_joins_the_same_thread():
    messages = notified([failed(0), succeeded(1), failed(2), succeeded(3)])
    assert [message.brief for message in messages] == [(0, "opened"), (10, "follow_up"), (13, "recovered")]
    assert len({message.thread for message in messages}) == 1
    assert messages[1].heading.reason is None, "the recovery had not held yet"


def test_a_recovery_carries_the_failures_not_yet_notified():
    _, recovery = notified([failed(0), failed(1), succeeded(2)], settle=minutes(1))
    assert (recovery.kind, recovery.news_count) == ("recovered", 1)


def test_a_quiet_closing_reports_what_is_left_and_is_no_recovery():
    messages = notified([failed(0), failed(1)], per=(), within=minutes(5), silent=True)
    assert [(*message.brief, message.silent) for message in messages if message.kind != "refreshed"] == [
        (0, "opened", False),
        (6, "follow_up", False),
        (6, "closed", True),
    ]


def test_a_day_of_flapping_is_a_handful_of_messages():
    events = [succeeded(minute) if minute % 2 else failed(minute) for minute in range(480)]
    messages = notified(events)
    assert [message.kind for message in messages] == ["opened", *["follow_up"] * 5, "recovered"]
    assert sum(message.news_count for message in messages) == 240


def test_a_backfill_that_fails_every_other_run_is_four_messages():
    outcomes = [(failed, succeeded)[run % 2](run * 0.15, run_type="backfill") for run in range(200)]
    messages = notified(outcomes)
    assert [message.minute for message in messages] == [0, 10, 30]
    assert sum(message.news_count for message in messages) == 100


def test_a_callback_adds_its_receiver_once():
    messages = notified([failed(0, notify=("team", "owner"))])
    assert [(message.receiver, message.heading.rule) for message in messages] == [
        ("team", "rule"),
        ("owner", "rule"),
    ]


def test_a_callback_notifies_where_no_rule_would_at_once():
    messages = notified([failed(0, notify=("owner",)), succeeded(1)], threshold=5)
    assert [(message.receiver, message.kind) for message in messages] == [
        ("owner", "opened"),
        ("owner", "recovered"),
    ]
