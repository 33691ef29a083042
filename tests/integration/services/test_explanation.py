"""`explain`, and what else reads the store that a real engine leaves."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.cli import app
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.model.events import Context
from airflow_windsock.model.fingerprints import fingerprint, fingerprinted
from airflow_windsock.services.explanation import explain
from airflow_windsock.services.explanation.rule_results import Mismatch
from airflow_windsock.services.operations import NotFoundError, add_silence
from airflow_windsock.store import events, tables
from airflow_windsock.store.database import Store
from tests.support.pagerduty import FakePagerDuty
from tests.support.rig import Rig, one_rule
from tests.support.timeline import at, event, failed, succeeded

CONFIG = """
receivers: {team: {console: }, finance: {console: }}
routes: [{match: {tag: finance}, notify: finance}, {notify: team}]
rules:
  - {name: any, when: task_failed}
  - {name: prod, when: task_failed, match: {dag_id: etl, tag: prod}}
  - {name: others, when: task_failed, exclude: {task_id: load}}
  - {name: thrice, when: task_failed, threshold: 3, notify: team}
  - {name: often, when: task_failed, rate: 90%, notify: team}
  - {name: runs, when: dag_failed}
"""


def why(rig, dag_id="etl", task_id=None):
    return explain(rig.store, rig.config.policy, dag_id, task_id, rig.now)


def statuses(rig, dag_id="etl"):
    return [(delivery.kind, delivery.status) for delivery in why(rig, dag_id).messages]


def test_a_skipped_message_has_its_reason_and_no_error(store):
    with FakePagerDuty() as pager:
        rule = {"name": "any", "when": "task_failed", "notify": "team"}
        rig = Rig(store, json.dumps({"receivers": {"team": {"pagerduty": pager.config}}, "rules": [rule]}))
        rig.tick(0, failed(0))
        rig.tick(1, failed(1))
        rig.tick(20)
    skipped = why(rig).messages[-1]
    assert (skipped.status, skipped.why, skipped.error) == (
        "skipped",
        "PagerDuty has the alert already",
        None,
    )


def test_each_rule_says_what_it_made_of_the_latest_failure(store):
    rig = Rig(store, CONFIG)
    rig.tick(2, succeeded(0), failed(1, tags=("dev",)), failed(2, tags=("dev",)))
    any_, prod, others, thrice, often, runs = why(rig).rules
    assert (any_.verdict, any_.receivers, any_.alerts[0].count) == ("alerted", ("team",), 2)
    assert [route.misfit for route in any_.routes] == [Mismatch("tag", ("finance",), ("dev",)), None]
    assert (prod.verdict, prod.misfit) == ("no_match", Mismatch("tag", ("prod",), ("dev",)))
    assert (thrice.verdict, thrice.count, thrice.threshold) == ("below_threshold", 2, 3)
    assert (often.verdict, often.count, often.outcomes) == ("below_threshold", 2, 3)
    assert (others.verdict, runs.verdict) == ("excluded", "nothing_happened")
    assert statuses(rig) == [("opened", "sent")]


def test_a_missed_deadline_is_shown_with_the_receiver_that_knew_of_its_failure(store):
    rig = Rig(store, f"{CONFIG}  - {{name: due, when: dag_late, after: 1h, notify: [team, finance]}}")
    rig.tick(10, failed(10, run=0))
    late = failed(60, run=0, kind="condition", rule="due", run_key="occurrence", error="It failed.")
    rig.tick(60, replace(late, context=Context(failed_at=at(10))))
    rig.restart()
    rig.tick(61)

    result = why(rig).rules[-1]
    assert (result.verdict, result.failure.error) == ("alerted", "It failed.")
    of_alert = [delivery for delivery in why(rig).messages if delivery.alert_id == result.alerts[0].id]
    assert [(delivery.receiver, delivery.status) for delivery in of_alert] == [
        ("finance", "sent"),
        ("team", "skipped"),
    ]


def test_a_rule_for_files_is_not_said_to_have_found_nothing(store):
    rig = Rig(store, f"{CONFIG}  - {{name: files, when: import_error}}")
    rig.tick(1, failed(1))
    assert why(rig).rules[-1].verdict == "not_about_a_dag"


def test_a_rule_that_came_after_the_failure_did_not_count_it(store):
    rig = Rig(store, "rules: []")
    rig.tick(1, failed(1))
    rig.configure(one_rule())
    assert why(rig).rules[0].verdict == "not_counted"


def test_what_waits_for_a_silence_or_for_its_turn_is_held(store):
    rig = Rig(store, one_rule())
    add_silence(store, Matcher({"dag_id": ["a"]}), "ann", "known", at(0), ends_at=at(60))
    rig.tick(1, failed(1), failed(1, dag_id="a"))
    rig.tick(2, failed(2))
    assert statuses(rig) == [("opened", "sent"), ("follow_up", "held")]
    assert why(rig).messages[1].at == at(11)
    assert statuses(rig, "a") == [("opened", "held")]
    assert why(rig, "a").rules[0].silenced_then == why(rig, "a").rules[0].silenced_now == "silence 1"


def test_a_rate_limited_message_is_followed_into_its_digest(store):
    rig = Rig(store, one_rule())
    rig.airflow.dag_ids = {f"d{number}" for number in range(20)}
    rig.tick(1, *(failed(1, dag_id=f"d{number}") for number in range(20)))
    assert statuses(rig, "d19") == [("digest", "folded")]
    rig.tick(2)
    assert statuses(rig, "d19") == [("digest", "sent")]
    assert statuses(rig, "d1") == [("opened", "sent")]


def test_a_refusal_comes_with_its_reason(store):
    rig = Rig(store, "rules: []")
    rig.tick(1, failed(1, notify=("nobody",)))
    [delivery] = why(rig).messages
    assert (delivery.status, delivery.error) == (
        "refused",
        '"nobody" is not a receiver in the configuration.',
    )


def test_a_misspelt_name_is_refused(store):
    rig = Rig(store, one_rule())
    rig.tick(1)
    with pytest.raises(NotFoundError, match='Did you mean "etl"'):
        why(rig, "etll")
    with pytest.raises(NotFoundError, match='Did you mean "load"'):
        why(rig, "etl", "lod")


def test_the_command_prints_it_for_people_and_for_scripts(tmp_path):
    url, config = f"sqlite:///{tmp_path}/store.db", tmp_path / "windsock.yaml"
    config.write_text(f"{CONFIG}store: {{url: '{url}'}}")
    Rig(Store(url), CONFIG).tick(1, fingerprinted(failed(1, error="[/b]\x1b[2Jboom")))

    def run(*options):
        return CliRunner().invoke(app, ["explain", "etl", "load", "--config", str(config), *options]).stdout

    shown = run()
    assert "prod (task_failed): no match, as tag is missing, not prod." in shown
    assert "the count was 1 of 3 within 1h" in shown
    assert "1 of 1 outcome failed within 1h; it needs 90% of at least 10." in shown
    assert "[/b]\\x1b[2Jboom" in shown
    assert json.loads(run("--json"))["messages"][0]["status"] == "sent"


def stored(rig):
    return [events.CODEC.load(row.body) for row in rig.rows(tables.events)]


def test_an_error_is_new_until_another_run_has_had_it(store):
    rig = Rig(store, one_rule())
    first = [event("retry", 1, error="KeyError: 7"), failed(2, run=1, error="KeyError: 7")]
    rig.tick(2, *map(fingerprinted, first))
    later = [
        failed(3, error="KeyError: 8"),
        failed(4, error="OSError"),
        failed(5, error="OSError"),
        failed(6),
    ]
    rig.tick(6, *map(fingerprinted, later))
    assert [each.context.new_error for each in stored(rig)] == [True, True, False, True, False, None]


def test_an_error_is_not_called_new_after_a_failure_from_before_the_install(store):
    rig, failure = Rig(store, one_rule()), fingerprinted(failed(1, error="OSError"))
    rig.tick(1, replace(failure, context=replace(failure.context, recent=("failed",))))
    assert stored(rig)[0].context.new_error is None


def test_a_late_snapshot_gives_its_event_a_new_fingerprint(store):
    rig = Rig(store, one_rule())
    rig.tick(1, fingerprinted(failed(1)))
    rig.hand_over(Snapshot(kind="task", dag_id="etl", run_id="r1", task_id="load", at=at(1), error="OSError"))
    rig.tick(2)
    assert stored(rig)[0].fingerprint == fingerprint("OSError", None, None)
