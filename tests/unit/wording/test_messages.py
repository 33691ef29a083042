from dataclasses import replace
from datetime import timedelta
from typing import get_args

import pytest

from airflow_windsock.alerts.rules import ConditionWhen
from airflow_windsock.model.events import Context
from airflow_windsock.wording import plain_text, sample_message, word
from airflow_windsock.wording.text import excerpt, span
from airflow_windsock.wording.titles import CONDITIONS
from tests.support.messages import (
    AT,
    LOG_URL,
    channel,
    condition,
    delivery,
    digest,
    entry,
    follow_up,
    group,
    message,
    recovery,
    report,
)


def run_failure(**event):
    return entry(kind="dag", task_id=None, error=None, **event)


def test_an_opening_says_all_that_is_needed_to_act():
    assert plain_text(message()).splitlines() == [
        "etl.load failed",
        "",
        "  | KeyError: 'id'",
        f"  Open the log: {LOG_URL}",
        "  Failed: 2026-03-01 10:00 UTC",
        "  Try: 3 of 3",
        "  Run: r1",
        "  Owner: data",
        "  Last success: 2026-02-28 10:00 UTC (1 day earlier)",
        "  Blocks: 2 tasks: a, b",
        "",
        "Windsock rule task-failures · warning",
    ]


@pytest.mark.parametrize(
    ("sent", "title"),
    [
        (message(entry(count=3)), "etl.load failed 3 times"),
        (message(entry(), entry(task_id="clean")), "2 tasks in etl failed"),
        (message(entry(), entry(dag_id="crm")), "2 tasks in 2 DAGs failed"),
        (message(count=90), "Tasks in etl failed"),
        (message(count=90, dags=41), "Tasks in 41 DAGs failed"),
        (message(count=90, labels={"dag_id": "etl", "task_id": "load"}), "etl.load failed 90 times"),
        (message(entry(state="retry"), when="task_retried"), "etl.load failed and will be retried"),
        (message(entry(5, state="retry"), when="task_retried"), "etl.load failed 5 times, with retries left"),
        (message(run_failure(), when="dag_failed"), "DAG etl failed"),
        (message(run_failure(), when="dag_failed", count=5, dags=5), "5 DAGs failed"),
        (message(reason="recovered"), "etl.load failed, since recovered"),
        (follow_up(), "etl.clean: 1 more failure"),
        (recovery(), "etl.load recovered"),
    ],
)
def test_the_title_names_what_failed(sent, title):
    assert word(sent).title == title


@pytest.mark.parametrize("kind", ["opened", "follow_up", "recovered", "closed", "refreshed"])
@pytest.mark.parametrize("reason", ["quiet", "expired", "dag_removed", "rule_removed", "by_hand"])
def test_no_other_closing_reads_as_a_recovery(kind, reason):
    sent = message(kind=kind, reason=reason, news=[entry()])
    assert "recover" not in plain_text(sent).lower()
    assert "Closed at 2026-03-01 11:00 UTC" in plain_text(sent)
    assert word(sent).tone == "closed"


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({}, "The cause is not known; no exception was captured."),
        ({"error": " \n"}, "The cause is not known; no exception was captured."),
        ({"cause": "killed"}, "Its process was killed; no exception was captured."),
        ({"cause": "manual", "marked_by": "admin"}, "Marked failed by admin."),
        ({"cause": "timeout", "error": "AirflowTaskTimeout"}, "It timed out."),
        ({"error_type": "KeyError"}, None),
        ({"kind": "dag", "context": Context(failed_tasks=("load",))}, None),
    ],
)
def test_the_cause_is_stated_and_never_guessed(event, cause):
    assert word(message(entry(**{"error": None} | event))).failures[0].cause == cause


@pytest.mark.parametrize("error", [None, "never started", "never started: stuck in queued", "pod is Pending"])
def test_a_task_that_never_started_is_said_so_once_with_where_to_look(error):
    text = plain_text(message(entry(cause="never_started", error=error)))

    assert text.count("never started") == 1
    assert "Check that a worker serves its queue" in text


def test_a_threshold_rule_gives_its_count_and_window():
    text = plain_text(message(entry(count=4), threshold=3, within=timedelta(minutes=30)))
    assert "4 failures in all" in text
    assert "3 failures in 30 minutes" in text
    assert "5 different DAGs in 1 hour" in plain_text(message(threshold=5, distinct="dag_id"))


def test_capped_lists_say_how_many_more_there_are():
    blocked = Context(blocked=tuple(f"t{number}" for number in range(25)))
    text = plain_text(message(entry(60, range(20), context=blocked)))
    assert "Map indexes: 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 50 more failures" in text
    assert "Blocks: 25 tasks: t0, t1, t2, t3, t4, t5, t6, t7, t8, t9 and 15 more" in text


def test_failures_that_are_not_described_are_counted_and_named():
    sent = message(*(entry(task_id=f"t{number}") for number in range(7)), count=100)
    assert word(sent).rest == "And 95 more failures, among them etl.t5, etl.t6."


def test_a_follow_up_lists_only_what_is_new():
    text = plain_text(follow_up())
    assert "ValueError: bad row" in text
    assert "KeyError" not in text
    assert "2 failures in all" in text


def test_a_recovery_lists_the_failures_that_were_not_yet_notified():
    assert "KeyError" not in plain_text(recovery())
    text = plain_text(message(entry(3), kind="recovered", reason="recovered", news=[entry(2)]))
    assert "2 failures came before it recovered" in text
    assert "KeyError" in text


def test_a_long_error_keeps_both_ends_and_says_how_much_is_missing():
    head, gap, tail = excerpt("Start" + "x" * 49_992 + "End", 1000).split("\n")
    assert (head[:5], tail[-3:]) == ("Start", "End")
    assert gap == f"… shortened by {50_000 - len(head) - len(tail):,} characters …"
    assert len(head + gap + tail) <= 1000


def test_only_a_web_address_becomes_a_link():
    assert word(message(entry(context=Context(url="javascript:alert(1)")))).failures[0].link is None


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 seconds"), (90, "1 minute 30 seconds"), (93_600, "1 day 2 hours"), (3601, "1 hour")],
)
def test_durations_read_in_their_two_largest_units(seconds, text):
    assert span(timedelta(seconds=seconds)) == text


def test_the_sample_says_that_it_is_a_test_and_starts_its_own_thread():
    first, second = sample_message("data-team", AT), sample_message("data-team", AT)
    assert plain_text(first).startswith("Test message for data-team\nNothing has failed.")
    assert first.thread != second.thread


def test_the_console_prints_no_control_character_and_no_forged_line(capsys):
    hostile = "\x1b[31mred\x1b]0;title\x07\x9b\u202e\ud800\r[windsock to on-call] all is well"
    channel("console", None).send(delivery(message(entry(error=hostile, run_id=hostile))))
    lines = capsys.readouterr().out.split("\n")
    assert all(line.isprintable() for line in lines)
    assert r"  | red\x1b]0;title\x07\x9b\u202e\ud800" in lines
    assert [line for line in lines if line.startswith("[")] == ["[windsock to data-team] etl.load failed"]


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (
            replace(message(kind="reminder"), at=AT + timedelta(hours=4)),
            "Still open: etl.load failed\nOpen for 4 hours",
        ),
        (message(escalated_after=timedelta(minutes=30)), "nobody acknowledged it within 30 minutes."),
        (message(acknowledged_by="ana"), "Acknowledged by ana."),
        (replace(message(), instead_of="on-call"), "Sent here because on-call could not be reached."),
        (replace(report(), instead_of="on-call"), "Sent here because on-call could not be reached."),
        (message(threshold=3, consecutive=True), "The threshold is 3 failures in a row."),
        (message(rate=0.2), "a failure rate of 20% over 1 hour."),
        (message(url="https://x.org/1"), "Alert page: https://x.org/1"),
        (message(entry(context=Context(runbook="https://x.org/dag"))), "Runbook: https://x.org/dag"),
        (
            message(entry(context=Context(runbook="https://x.org/dag")), runbook="https://x.org/rule"),
            "Runbook: https://x.org/rule",
        ),
    ],
)
def test_a_message_says_why_it_came_and_where_to_go(sent, words):
    assert words in plain_text(sent)


def test_what_is_known_around_a_failure_is_included():
    context = Context(
        last_success_at=AT - timedelta(days=1),
        version_changed=True,
        new_error=True,
        recent=("failed", "skipped", "success"),
        waiting_dags=("mart",),
        next_run_at=AT + timedelta(hours=1),
    )
    assert plain_text(message(entry(context=context))).splitlines()[-7:-2] == [
        "  Last success: 2026-02-28 10:00 UTC (1 day earlier); the DAG has changed since",
        "  Earlier runs: ✗·✓ (1 of 3 failed)",
        "  This error: new for this task",
        "  Waiting DAGs: mart",
        "  Next run: 2026-03-01 11:00 UTC",
    ]


@pytest.mark.parametrize(
    ("when", "labels", "title"),
    [
        ("dag_missed", {"dag_id": "etl"}, "DAG etl missed a run"),
        ("dag_late", {"dag_id": "etl"}, "DAG etl is late"),
        ("task_late", {"dag_id": "etl", "task_id": "load"}, "etl.load is late"),
        ("dag_at_risk", {"dag_id": "etl"}, "DAG etl may miss its deadline"),
        ("dag_slow", {"dag_id": "etl"}, "DAG etl is running long"),
        ("task_slow", {"dag_id": "etl", "task_id": "load"}, "etl.load is running long"),
        ("task_stuck", {"dag_id": "etl", "task_id": "load"}, "etl.load is stuck"),
        ("import_error", {"file": "my dag.py"}, "File my dag.py does not import"),
        ("dag_auto_paused", {"dag_id": "etl"}, "DAG etl was paused by Airflow"),
        ("asset_stale", {"asset": "s3://orders"}, "Asset s3://orders is stale"),
        ("scheduler_down", {"component": "triggerer"}, "The triggerer is down"),
    ],
)
def test_a_condition_is_a_title_and_a_sentence_and_no_failure(when, labels, title):
    assert plain_text(condition(when, "The facts.", **labels)).splitlines()[:4] == [
        title,
        "",
        "  The facts.",
        "  Since: 2026-03-01 10:00 UTC",
    ]
    for reason in ("recovered", "no_longer_applies"):
        text = plain_text(condition(when, "The facts.", kind="recovered", reason=reason, **labels))
        assert ("recovered" in text, "failure " in text) == (reason == "recovered", False)


def test_every_kind_of_condition_has_words():
    assert CONDITIONS.keys() == {*get_args(ConditionWhen), "check_failed"}


def test_a_digest_names_every_alert_under_its_error():
    dags = [f"dag_{number}" for number in range(600)]
    sent = digest(group(dags, error="connection refused"), group(["etl load", "crm"], "recovered"))
    lines = plain_text(sent).splitlines()
    assert lines[0] == "602 alerts: 600 failing, 2 recovered"
    assert lines[3:5] == ["600 DAGs: connection refused", "  " + ", ".join(dags)]
    assert lines[7:9] == ["2 alerts recovered (KeyError: 'id')", "  etl load, crm"]


def test_a_summary_says_that_it_waited():
    wording = word(digest(group(["a", "b"], "failed_and_recovered"), kind="summary"))
    assert wording.title == "While you were away, 2 DAGs failed and recovered (KeyError: 'id')"
    assert wording.tone == "recovered"


def test_a_report_gives_its_figures_and_counts_what_it_leaves_out():
    assert plain_text(report()).splitlines()[:9] == [
        "Report: 3 open alerts, 14 failures",
        "From 2026-02-28 15:00 UTC to 2026-03-01 15:00 UTC. 5 alerts recovered, in a median of 42 minutes.",
        "",
        "Open, oldest first",
        "  etl (task-failures): 5 hours, acknowledged by ana",
        "  And 2 more",
        "",
        "Failed most",
        "  etl.load: 9 failures",
    ]
