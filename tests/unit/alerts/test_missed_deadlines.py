"""Who is notified of a deadline that a failure has made a run miss."""

from dataclasses import replace

import pytest

from airflow_windsock.alerts.policy import Policy
from airflow_windsock.alerts.rules import Escalation
from airflow_windsock.events import Context
from tests.support.telling import rule, told
from tests.support.timeline import at, failed, minutes, succeeded

FAILURE = failed(10, run=0)
STILL_RUNNING = failed(180, run=0, kind="condition", rule="late", run_key="spell", error="It is running.")
MISSED = replace(STILL_RUNNING, error="It failed.", context=Context(failed_at=at(10)))


def messages(events, failure_keys=(), silent=False, **deadline_keys):
    deadline = rule(
        "late", when="dag_late", resolve="recovery", **{"notify": ("team", "pager")} | deadline_keys
    )
    policy = Policy(rules=(rule(**dict(failure_keys)), deadline))
    return [each for each in told(events, policy, silent=silent) if each.heading.rule == "late"]


def notified(*arguments, **keys):
    return [each.receiver for each in messages(*arguments, **keys) if each.kind == "opened"]


@pytest.mark.parametrize(
    ("severity", "receivers"), [("info", ["team", "pager"]), ("warning", ["pager"]), ("critical", ["pager"])]
)
def test_only_a_receiver_that_knew_of_the_failure_at_that_severity_is_left_out(severity, receivers):
    assert notified([FAILURE, MISSED], {"severity": severity}) == receivers


def test_a_receiver_that_was_left_out_gets_no_recovery_either():
    recovery = replace(MISSED, state="success", at=at(200))

    sent = messages([FAILURE, MISSED, recovery], silent=True)

    assert [(each.receiver, each.kind) for each in sent] == [("pager", "opened"), ("pager", "recovered")]


def test_it_is_left_out_even_if_the_failures_alert_has_closed_for_quiet():
    assert notified([FAILURE, MISSED], {"resolve": "quiet", "within": minutes(5)}) == ["pager"]


def test_one_failed_run_among_several_is_known_too():
    assert notified([FAILURE, failed(20), failed(30), MISSED]) == ["pager"]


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
    assert notified(events) == ["team", "pager"]


def test_a_failure_below_its_threshold_is_not_known():
    assert notified([FAILURE, MISSED], {"threshold": 2}) == ["team", "pager"]


@pytest.mark.parametrize(("after", "receivers"), [(30, []), (600, ["pager"])])
def test_an_escalation_counts_once_it_has_happened(after, receivers):
    assert notified([FAILURE, MISSED], {"escalate": Escalation(minutes(after), ("pager",))}) == receivers


def test_a_new_state_edits_the_post_and_is_in_the_reminder():
    update = replace(STILL_RUNNING, state="updated", at=at(190), error="It failed.")

    sent = messages([STILL_RUNNING, update], silent=True, notify=("pager",), remind_every=minutes(2000))

    assert [(each.kind, each.silent, each.entries[0].latest.error, each.heading.count) for each in sent] == [
        ("opened", False, "It is running.", 1),
        ("refreshed", True, "It failed.", 1),
        ("reminder", False, "It failed.", 1),
    ]
