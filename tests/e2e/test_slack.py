"""Slack's buttons on a real Airflow, by HTTP and by Socket Mode."""

import json

from tests.support.slack_app import FakeSlackApp
from tests.support.waiting import wait_for


def test_clicks_on_a_real_failures_posts_take_effect_and_a_forged_one_does_not(make_airflow):
    with FakeSlackApp() as slack:
        receivers = {
            "by-http": {"slack": slack.settings("#data", signing_secret=slack.signing_secret)},
            "by-socket": {"slack": slack.settings("#alerts", app_token=slack.app_token)},
        }
        rule = {"name": "failures", "when": "task_failed", "notify": list(receivers)}
        with make_airflow(
            dags=["one_failure.py"], config={"receivers": receivers, "rules": [rule]}
        ) as airflow:
            airflow.start("api-server", "scheduler", "dag-processor")
            airflow.trigger("orders")
            by_socket, by_http = sorted(slack.wait_for_posts(2, 120), key=lambda post: post.channel)
            sent = "SELECT id FROM windsock_outbox WHERE status = 'sent'"
            wait_for(lambda: len(airflow.store_sql(sent)) >= 2, "both posts to be recorded")
            slack.wait_for_connections(1)  # of the two engines, only one is active

            forged = slack.signed(slack.click(by_http, "Close the alert", name="eve"), secret="guessed")
            assert airflow.http.post("/windsock/slack", **forged).status_code == 401
            signed = slack.signed(slack.click(by_http, "Acknowledge"))
            assert airflow.http.post("/windsock/slack", **signed).status_code == 200
            assert slack.send(slack.click(by_socket, "Silence 1h", name="bo"))

            actions = airflow.store_sql("SELECT verb, author FROM windsock_actions ORDER BY id")
            assert actions == [("ack", "ana (Slack)"), ("silence", "bo (Slack)")]
            shown = "Acknowledged by ana (Slack). Silenced by bo (Slack) until"
            slack.wait_for(lambda: shown in by_http.text and shown in by_socket.text)

            findings = json.loads(airflow.windsock("doctor", "--json").stdout)["findings"]
            assert [each["result"] for each in findings if each["check"] == "slack"] == ["ok", "ok"]
            logs = "".join(airflow.logs().values())
            secrets = (slack.token, slack.app_token, slack.signing_secret, *slack.tickets, "ResponseSecret")
            assert [secret for secret in secrets if secret in logs] == slack.refusals == []
