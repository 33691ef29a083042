"""`dag_succeeded` sends one notice for each successful run, through the engine and its outbox."""

import json

import pytest

from airflow_windsock.config import ConfigError, parse
from airflow_windsock.config.lint import warnings
from airflow_windsock.engine.alerting.pipeline import AlertPipeline
from airflow_windsock.engine.channel_set import ChannelSet
from airflow_windsock.notifiers.channel import Delivery
from airflow_windsock.notifiers.payload import payload
from airflow_windsock.notifiers.registry import channel_types
from airflow_windsock.services.explanation import explain
from airflow_windsock.store import events, tables
from airflow_windsock.wording import as_text, word
from tests.support.rig import NoAirflow, Rig
from tests.support.slack import FakeSlack
from tests.support.timeline import at, failed, succeeded
from tests.support.webhook import WebhookServer

CHAT = {"console": {}}
PAGER = {"pagerduty": {"routing_key": "k" * 32, "url": "http://127.0.0.1:9/"}}
READY = {"name": "ready", "when": "dag_succeeded", "notify": "team"}


def config(*rules, team=CHAT, **sections):
    return json.dumps({"receivers": {"team": team, "other": CHAT}, "rules": rules} | sections)


def ran(minute, **labels):
    return succeeded(minute, kind="dag", **labels)


def worded(rig, message):
    """Returns the text that the team's channel gives a message, and the flaws that it notes."""
    channel = channel_types()["console"](rig.config.receivers["team"].channels["console"], NoAirflow())
    delivery = Delivery("0" * 32, message.message, {})
    return channel.word(delivery), delivery.flaws


def test_each_successful_run_sends_one_notice_across_restarts_and_opens_no_alert(store):
    rig = Rig(store, config(READY))
    rig.tick(0, succeeded(0), failed(0, kind="dag", run=-5), ran(0, duration=90))
    rig.restart()
    rig.tick(1, ran(0, duration=90), ran(1))
    rig.restart()
    rig.tick(2, ran(2, run=1, attempt=2))
    rig.tick(500)

    assert rig.briefs() == [(0, "notice"), (1, "notice"), (2, "notice")]
    assert {row.status for row in rig.rows(tables.outbox)} == {"sent"}
    assert rig.alerts() == rig.rows(tables.threads) == []
    wording, _ = worded(rig, rig.notified()[0])
    assert wording.title == "DAG etl succeeded"
    assert wording.lead.startswith("The run r0 succeeded at ")
    assert [link.label for link in wording.links] == ["Open the run"]
    explained = explain(store, rig.config.policy, "etl", None, rig.now)
    assert explained.rules[0].verdict == "sends_notices"
    assert [(each.kind, each.status, each.alert_id) for each in explained.messages] == [
        ("notice", "sent", None)
    ] * 3


def test_a_notice_that_waits_while_the_engine_catches_up_survives_a_restart(store):
    rig = Rig(store, config(READY))
    rig.tick(0)
    with store.writing() as db:
        events.record(db, [ran(1)])
    rig.now = at(1)
    pipeline = AlertPipeline(rig.lease, ChannelSet(rig.config, NoAirflow()), rig.now)
    pipeline.count(rig.now, rig.now)
    assert rig.briefs() == []
    rig.restart()
    rig.tick(2)

    assert rig.briefs() == [(2, "notice")]


def test_history_sends_none_and_backfills_only_on_request(store):
    rig = Rig(store, config(READY, READY | {"name": "all", "backfills": True, "notify": "other"}))
    with store.writing() as db:
        events.record(db, [ran(-1)], imported=True)
    rig.tick(1, ran(1, run_type="backfill"))
    rig.tick(2000, ran(2))  # after an outage

    assert [(each.receiver, each.minute) for each in rig.notified()] == [("other", 1)]


def test_routes_choose_the_receiver_and_a_maintenance_window_drops_the_notice(store):
    routes = [{"match": {"dag_id": "a"}, "notify": "other"}, {"notify": "team"}]
    window = {"name": "patching", "match": {"dag_id": "b"}, "days": "mon", "from": "09:00", "to": "10:00"}
    rig = Rig(store, config({"name": "ready", "when": "dag_succeeded"}, routes=routes, maintenance=[window]))
    rig.tick(0, ran(0, dag_id="a"), ran(0, dag_id="b"))
    rig.tick(61, ran(61, dag_id="b"))

    assert [(each.receiver, each.minute) for each in rig.notified()] == [("other", 0), ("team", 61)]


def test_a_pager_gets_none(store):
    rig = Rig(store, config(READY, team=CHAT | PAGER))
    rig.tick(0, ran(0))

    assert [row.channel for row in rig.rows(tables.outbox)] == ["console"]
    rig.configure(config(READY, team=PAGER))
    assert any("a pager takes no notices" in each for each in warnings(rig.config))


def test_slack_gets_one_post_with_the_runs_link_and_a_webhook_gets_no_alert(store):
    with FakeSlack() as slack, WebhookServer() as hook:
        channels = {"slack": {"webhook_url": slack.webhook_url}, "webhook": hook.config}
        rig = Rig(store, config(READY, team=channels))
        rig.tick(0, ran(0))

    (request,), (event,) = slack.requests, hook.events
    assert (len(slack.posts), slack.refusals) == (1, [])
    assert b"DAG etl succeeded" in request.body
    assert event["data"]["run"]["url"].encode() in request.body
    assert (event["type"], event["data"]["kind"]) == ("run.succeeded", "notice")


def test_a_burst_goes_into_a_digest_and_holds_back_no_alert(store):
    rig = Rig(store, config(READY, {"name": "failures", "when": "task_failed", "notify": "team"}))
    rig.tick(0, *(ran(0, dag_id=f"dag_{number}") for number in range(18)))
    rig.tick(0.5, failed(0.5))
    rig.tick(1)

    assert rig.briefs() == [(0, "notice")] * 15 + [(0.5, "opened"), (1, "digest")]
    digest = word(rig.notified()[-1].message)
    assert (digest.title, digest.passages[0].lines) == ("3 DAGs succeeded", ("dag_15, dag_16, dag_17",))
    assert "alert" not in as_text(digest)


def test_outside_active_hours_the_summary_names_the_dag(store):
    rig = Rig(store, config(READY, team=CHAT | {"active_hours": {"from": "10:00", "to": "17:00"}}))
    rig.tick(0, ran(0))
    rig.tick(60)

    assert rig.briefs() == [(60, "summary")]
    assert word(rig.notified()[0].message).title == "While you were away, 1 DAG succeeded"


def test_the_rules_template_gives_the_words_and_the_channels_only_wraps_the_title(store):
    own = {"title": "{{ logical_date[:10] }} is ready", "text": "It took {{ duration_seconds }} s."}
    channels = {"title": "[prod] {{ title }}", "text": "It broke."}
    rig = Rig(store, config(READY | {"template": own}, team={"console": {"template": channels}}))
    rig.tick(1, ran(0, duration=90.2), ran(1))
    (wording, no_flaws), (built_in, flaws) = (worded(rig, each) for each in rig.notified())

    assert (wording.title, wording.passages[0].lines) == ("[prod] 2026-03-02 is ready", ("It took 90 s.",))
    assert (built_in.title, no_flaws, list(flaws)) == ("DAG etl succeeded", {}, ["template"])
    data = payload(rig.notified()[0].message, wording)
    assert (data["alert"]["id"], data["failures"], data["run"]["run_id"]) == (None, [], "r0")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"remind_every": "1h"}, "belongs to an alert"),
        ({"match": {"task_id": "load"}}, "which dag_succeeded lacks"),
        ({"match": {"run_type": "backfill"}}, "backfills: true"),
        ({"template": {"title": "{{ dag_id"}}, "title"),
    ],
)
def test_a_mistake_is_named(keys, cause):
    with pytest.raises(ConfigError) as refusal:
        parse(
            config(READY | keys), "windsock.yaml", {"console": channel_types()["console"].settings_type}, {}
        )

    assert cause in str(refusal.value.problems[0])
