"""Who is notified of a deadline that a failure has made a run miss."""

from dataclasses import replace
from uuid import UUID

import pytest

from airflow_windsock.alerts.dispatch.dispatcher import Dispatcher
from airflow_windsock.alerts.policy import Policy
from airflow_windsock.alerts.rulebook import Rulebook
from airflow_windsock.alerts.rules import Escalation
from airflow_windsock.alerts.tracker import Tracker
from airflow_windsock.model.events import Context
from tests.support.dispatching import notified, rule
from tests.support.timeline import at, failed, minutes, succeeded

FAILURE = failed(10, run=0)
STILL_RUNNING = failed(
    180, run=0, kind="condition", rule="late", run_key="occurrence", error="It is running."
)
MISSED = replace(STILL_RUNNING, error="It failed.", context=Context(failed_at=at(10)))


def messages(events, failure_keys=(), silent=False, pagers=(), **deadline_keys):
    deadline = rule(
        "late", when="dag_late", resolve="recovery", **{"notify": ("team", "pager")} | deadline_keys
    )
    policy = Policy(rules=(rule(**dict(failure_keys)), deadline), pagers=frozenset(pagers))
    return [each for each in notified(events, policy, silent=silent) if each.heading.rule == "late"]


def opened_for(*arguments, **keys):
    return [each.receiver for each in messages(*arguments, **keys) if each.kind == "opened"]


@pytest.mark.parametrize(
    ("severity", "receivers"), [("info", ["team", "pager"]), ("warning", ["pager"]), ("critical", ["pager"])]
)
def test_only_a_receiver_that_knew_of_the_failure_at_that_severity_is_left_out(severity, receivers):
    assert opened_for([FAILURE, MISSED], {"severity": severity}) == receivers


def test_a_receiver_that_was_left_out_gets_no_recovery_either():
    recovery = replace(MISSED, state="success", at=at(200))

    sent = messages([FAILURE, MISSED, recovery], silent=True)

    assert [(each.receiver, each.kind) for each in sent] == [("pager", "opened"), ("pager", "recovered")]


def test_it_is_left_out_even_if_the_failures_alert_has_closed_for_quiet():
    assert opened_for([FAILURE, MISSED], {"resolve": "quiet", "within": minutes(5)}) == ["pager"]


def test_one_failed_run_among_several_is_known_too():
    assert opened_for([FAILURE, failed(20), failed(30), MISSED]) == ["pager"]


@pytest.mark.parametrize(
    "events",
    [
        [failed(10, run=-60), MISSED],
        [FAILURE, STILL_RUNNING],
        [FAILURE, succeeded(20, run=0, attempt=2), MISSED],
    ],
    ids=["another run failed", "it is being rerun", "the known failure recovered"],
)
def test_a_receiver_that_does_not_know_why_it_is_late_is_notified(events):
    assert opened_for(events) == ["team", "pager"]


def test_a_failure_below_its_threshold_is_not_known():
    assert opened_for([FAILURE, MISSED], {"threshold": 2}) == ["team", "pager"]


@pytest.mark.parametrize(("after", "receivers"), [(30, []), (600, ["pager"])])
def test_an_escalation_counts_once_it_has_happened(after, receivers):
    assert opened_for([FAILURE, MISSED], {"escalate": (Escalation(minutes(after), ("pager",)),)}) == receivers


def test_a_new_state_edits_the_post_and_is_in_the_reminder():
    update = replace(STILL_RUNNING, state="updated", at=at(190), error="It failed.")

    sent = messages([STILL_RUNNING, update], silent=True, notify=("pager",), remind_every=minutes(2000))

    assert [(each.kind, each.silent, each.entries[0].latest.error, each.heading.count) for each in sent] == [
        ("opened", False, "It is running.", 1),
        ("refreshed", True, "It failed.", 1),
        ("reminder", False, "It failed.", 1),
    ]


def timeline(*arguments, **keys):
    return [each.brief for each in messages(*arguments, **{"notify": ("team",)} | keys)]


def missed_again(minute):
    return replace(MISSED, run_id=f"run {minute}", run_key=f"occurrence {minute}", at=at(minute))


def test_the_next_days_deadline_is_a_new_problem_and_a_reminder_is_not():
    sent = messages([MISSED, missed_again(1620)], notify=("pager",), remind_every=minutes(1000))

    assert [(*each.brief, each.has_new_problem) for each in sent] == [
        (180, "opened", True),
        (1180, "reminder", False),
        (1620, "follow_up", True),
        (2620, "reminder", False),
    ]


def test_deadlines_in_quick_succession_soon_count_as_more_of_the_same():
    sent = messages([missed_again(minute) for minute in range(180, 240)], notify=("pager",))

    assert [each.minute for each in sent if each.has_new_problem] == [180, 181.5, 182.5, 183.5]


def test_a_receiver_that_was_left_out_is_notified_once_the_failure_has_recovered():
    assert timeline([FAILURE, MISSED, succeeded(200, run=0, attempt=2)]) == [(210, "opened")]


def test_it_is_not_if_the_lateness_ends_with_the_failure():
    recovery = replace(MISSED, state="success", at=at(201))

    assert timeline([FAILURE, MISSED, succeeded(200, run=0, attempt=2), recovery]) == []


@pytest.mark.parametrize(("within", "minute"), [(5, 180), (300, 310)])
def test_a_pager_knows_of_a_failure_only_while_its_alert_is_open(within, minute):
    quiet = {"resolve": "quiet", "within": minutes(within)}

    assert timeline([FAILURE, MISSED], quiet, pagers=["team"]) == [(minute, "opened")]


def test_a_receiver_that_was_left_out_is_reminded():
    assert timeline([FAILURE, MISSED], remind_every=minutes(1000)) == [(1180, "opened"), (2180, "reminder")]


def test_a_deadline_escalates_to_a_receiver_that_knew_of_the_failure():
    escalate = (Escalation(minutes(10), ("pager",)),)

    assert timeline([FAILURE, MISSED], {"notify": ("team", "pager")}, escalate=escalate) == [(190, "opened")]


def test_a_failure_whose_follow_up_still_waits_is_not_known():
    earlier = [failed(minute) for minute in (-60, -55, -40, -20, 30, 100)]

    assert timeline([*earlier, failed(105, run=0), replace(MISSED, at=at(106))]) == [(106, "opened")]


def test_a_failure_and_its_deadline_at_one_moment_give_one_message():
    assert timeline([FAILURE, replace(MISSED, at=at(10))]) == []


@pytest.mark.parametrize(
    ("minute", "acknowledged_by", "escalations"), [(240, "ana", []), (1620, None, [1630])]
)
def test_an_acknowledgement_does_not_cover_the_next_days_deadline(minute, acknowledged_by, escalations):
    rulebook = Rulebook(
        Policy(
            rules=(
                rule(
                    "late",
                    when="dag_late",
                    resolve="recovery",
                    escalate=(Escalation(minutes(10), ("pager",)),),
                ),
            )
        )
    )
    tracker, dispatcher = Tracker(rulebook, history=None), Dispatcher(rulebook, UUID(int=0))
    tracker.count(1, MISSED)
    dispatcher.follow(tracker.drain(), at(180))
    dispatcher.notify(at(180), at(180))
    [alert] = tracker.open_alerts
    tracker.acknowledge(alert, "ana", at(181))
    dispatcher.follow(tracker.drain(), at(181))
    tracker.count(2, missed_again(minute))
    dispatcher.follow(tracker.drain(), at(minute))

    sent = [each for later in range(minute, minute + 30) for each in dispatcher.notify(at(later), at(later))]

    assert alert.acknowledged_by == acknowledged_by
    assert [each.at for each in sent if each.receiver == "pager"] == [at(each) for each in escalations]
