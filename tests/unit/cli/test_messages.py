"""`replay --messages`: what would go out on a noisy day, with a default rule."""

import json
import re
from datetime import datetime, timedelta, timezone

import pytest

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
RULE = "receivers: {team: {%s}}\nrules: [{name: failures, when: task_failed, notify: team%s}]"


def line(minute, state, dag_id="etl", **keys):
    at = (START + timedelta(minutes=minute)).isoformat()
    event = {"kind": "task", "state": state, "dag_id": dag_id, "task_id": "load", "run_id": at, "at": at}
    return json.dumps(event | keys)


@pytest.fixture
def replay(windsock, config):
    def replay(lines, change="message", channel="console: ", rule=""):
        config.write_text(RULE % (channel, rule))
        until = ("--until", "2026-03-03T00:00:00Z")
        result = windsock("replay", "-", "--messages", "--json", *until, stdin="\n".join(lines))
        assert result.exit_code == 0, result.output
        steps = [json.loads(step) for step in result.stdout.splitlines()]
        assert steps == sorted(steps, key=lambda step: datetime.fromisoformat(step["at"][:19]))
        return [step for step in steps if step["change"] == change]

    return replay


def test_600_dags_that_fail_together_are_all_accounted_for_in_40_messages(replay):
    dags = [f"dag_{number:03}" for number in range(600)]
    failures = [
        line(n / 120, "failed", dag, error=f"OSError: port {n} refused") for n, dag in enumerate(dags)
    ]
    messages = replay([*failures, *(line(60 + n / 120, "success", dag) for n, dag in enumerate(dags))])

    def named(messages):
        return {dag for message in messages for dag in re.findall(r"dag_\d+", message["text"])}

    assert len(messages) <= 40
    assert named(message for message in messages if message["at"] < "2026-03-01T01") == set(dags)
    assert named(message for message in messages if message["at"] > "2026-03-01T01") == set(dags)


def test_a_dag_that_flaps_for_8_hours_gives_8_messages(replay):
    messages = replay(line(minute, "success" if minute % 2 else "failed") for minute in range(480))
    assert 2 <= len(messages) <= 8
    assert "recovered" in messages[-1]["text"].lower()


def test_a_backfill_that_half_fails_gives_4_messages(replay):
    states = ("success" if run % 2 else "failed" for run in range(200))
    messages = replay(line(run * 0.15, state, run_type="backfill") for run, state in enumerate(states))
    assert 2 <= len(messages) <= 4
    assert "100 failures" in messages[-1]["text"]


def test_one_error_in_41_dags_is_one_alert_by_its_fingerprint(replay):
    error = 'OperationalError: connection to server at "warehouse" (10.0.0.{}) failed: Connection refused'
    lines = [line(n / 10, "failed", f"dag_{n}", error=error.format(n)) for n in range(41)]
    lines.append(line(5, "failed", error="KeyError: 'id'"))
    closed = replay(lines, "closed", rule=", per: [fingerprint]")
    assert [alert["count"] for alert in closed] == [41, 1]


def test_a_lines_own_fingerprint_stands_and_every_failure_has_a_cause(replay):
    [alert] = replay([line(0, "failed", fingerprint="mine")], "opened", rule=", per: [fingerprint, cause]")
    assert alert["labels"] == {"fingerprint": "mine", "cause": "unknown"}


def test_a_bots_edit_of_its_post_is_no_message(replay):
    lines = [line(0, "failed"), line(1, "failed")]
    messages = replay(lines, channel="slack: {conn_id: slack, channel: data}")
    assert [list(message) for message in messages] == [["change", "receiver", "at", "text"]] * 2
    assert [message["at"] for message in messages] == ["2026-03-01T00:00:00Z", "2026-03-01T00:10:00Z"]


def test_messages_are_shown_to_people_as_text(windsock, config):
    config.write_text(RULE % ("console: ", ""))
    shown = windsock("replay", "-", "--messages", stdin=line(0, "failed", error="[red]\x1b[2Jboom")).stdout
    assert "2026-03-01 00:00:00 UTC, to team:" in shown
    assert "[red]" in shown
    assert "\x1b" not in shown
    assert "1 alert opened, 0 closed, 1 message." in shown


def test_replay_names_the_rules_that_events_cannot_try(windsock, config):
    config.write_text(
        "receivers: {team: {console: }}\nrules: [{name: late, when: dag_late, after: 1h, notify: team}]"
    )
    assert "these rules are left out: late." in windsock("replay", "-", stdin="").stdout
