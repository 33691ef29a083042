"""Setting up the Slack app: its manifest, the receiver's keys, `doctor`'s check and the sample's button."""

import json
from dataclasses import replace

import pytest
import yaml
from typer.testing import CliRunner

from airflow_windsock.alerts.messages import Entry
from airflow_windsock.cli import app
from airflow_windsock.config import ConfigError
from airflow_windsock.host import settings
from airflow_windsock.installation import Installation, load_config
from airflow_windsock.notifiers.channel import Delivery
from airflow_windsock.notifiers.slack import SlackChannel
from airflow_windsock.notifiers.slack.app import may_answer_at
from airflow_windsock.notifiers.slack.buttons import button_blocks
from airflow_windsock.notifiers.slack.settings import API_URL, Bot, SlackSettings
from airflow_windsock.services import doctor, slack_clicks
from airflow_windsock.wording import sample_message
from tests.support.http import PASS, Response
from tests.support.rig import NoAirflow
from tests.support.slack_app import FakeSlackApp
from tests.support.timeline import START, event

BOT = {"token": "xoxb-1", "channel": "#data"}


@pytest.fixture
def slack():
    with FakeSlackApp() as slack:
        yield slack


@pytest.fixture
def write(tmp_path):
    def write(keys):
        (tmp_path / "windsock.yaml").write_text(yaml.safe_dump({"receivers": {"team": {"slack": keys}}}))
        return tmp_path / "windsock.yaml"

    return write


def manifest(*arguments):
    return CliRunner().invoke(app, ["slack", "manifest", *arguments])


def test_the_manifest_asks_for_socket_mode_and_one_scope():
    document = json.loads(manifest("--name", "Windsock staging").stdout)

    assert document["display_information"]["name"] == "Windsock staging"
    assert document["oauth_config"] == {"scopes": {"bot": ["chat:write"]}}
    assert document["settings"]["socket_mode_enabled"]
    assert document["settings"]["interactivity"] == {"is_enabled": True}


@pytest.mark.parametrize("path", ["", "/", "/windsock/", "/windsock/slack"])
def test_with_an_address_the_manifest_names_the_route(path):
    own = json.loads(manifest("--url", f"https://example.com/airflow{path}").stdout)["settings"]

    assert own["interactivity"]["request_url"] == "https://example.com/airflow/windsock/slack"
    assert not own["socket_mode_enabled"]


@pytest.mark.parametrize(
    "arguments", [("--url", "http://example.com"), ("--url", "https://["), ("--name", " ")]
)
def test_what_slack_would_refuse_in_a_manifest_is_a_usage_error(arguments):
    assert manifest(*arguments).exit_code == 2


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (BOT | {"app_token": "xoxb-hunter2"}, "not an app-level token"),
        (BOT | {"signing_secret": "xapp-hunter2"}, "this is a token"),
        (BOT | {"app_token": "xapp-1", "allowed_users": ["@ana"]}, "not a member's id"),
        (BOT | {"app_token": "xapp-1", "allowed_users": []}, "lists nobody"),
        (BOT | {"allowed_users": ["U0ANA"]}, "allowed_users is for buttons"),
        ({"webhook_url": "https://example.com/x", "app_token": "xapp-hunter2"}, "buttons need a bot"),
    ],
)
def test_a_mistake_in_the_keys_is_named_without_the_secret(write, keys, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        load_config(write(keys))

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("url", "is_allowed"),
    [
        ("https://hooks.slack.com/actions/T0/1/x", True),
        ("https://slack.com/api/x", True),
        ("http://hooks.slack.com/actions/T0/1/x", False),
        ("https://hooks.slack.com.example.com/x", False),
        ("https://hooks.slack.com@example.com/x", False),
        ("https://hooks.slack.com:8443/x", False),
        ("https://slack.com/api/%2e%2e/x", False),
        ("https://slack.com/apiary", False),
        ("", False),
    ],
)
def test_which_response_urls_may_be_called(url, is_allowed):
    assert may_answer_at(url, Bot("xoxb-1", "#data", API_URL)) == is_allowed


@pytest.mark.parametrize(
    ("failure", "absent"),
    [
        (event("retry", 0), ["Retry"]),
        (event("failed", 0, kind="dag"), []),
        (event("failed", 0, kind="condition", dag_id="", file="a.py"), ["Retry", "until it succeeds"]),
    ],
)
def test_a_post_offers_only_what_can_be_done_about_its_alert(failure, absent):
    sample = sample_message("team", START)
    heading = replace(sample.heading, url="https://example.com/windsock/alerts/1")

    blocks = json.dumps(
        button_blocks(replace(sample, kind="opened", heading=heading, entries=(Entry(failure),)))
    )

    assert [label for label in ("Acknowledge", "Retry", "until it succeeds") if label not in blocks] == absent


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_the_button_of_a_sample_message_says_whether_one_may_click(slack, store):
    keys = SlackSettings(**slack.settings(app_token=slack.app_token, allowed_users=["U0ANA"]))
    SlackChannel(keys, NoAirflow()).send(Delivery("0" * 32, sample_message("team", START), {}))
    clicks = [slack.click(slack.posts[0], "Test the buttons", user=user) for user in ("U0ANA", "U0BO")]

    for click in clicks:
        assert slack_clicks.ClickHandler(store, {"team": keys}, NoAirflow()).handle(click, START)

    assert list(map(slack.private_answer, clicks)) == [slack_clicks.WORKS, slack_clicks.NOT_LISTED]


def diagnose(file):
    return [f"{each.result}: {each.text}" for each in doctor._slack(Installation(file), START)]


def test_doctor_checks_both_tokens_and_takes_no_connection(slack, write):
    assert diagnose(write(slack.settings())) == slack.requests == []

    [found] = diagnose(write(slack.settings(app_token=slack.app_token)))
    assert found.startswith('ok: The buttons of "team" are set up for the workspace "Ours".')
    assert (len(slack.tickets), slack.connections) == (1, [])

    [found] = diagnose(write(slack.settings(app_token="xapp-revoked")))
    assert found.startswith('fault: The buttons of "team" cannot work. Slack refused app_token')

    [found] = diagnose(write(slack.settings(app_token=slack.app_token, token="xoxb-revoked")))
    assert found.endswith("Use a current bot token.")


def test_doctor_asks_for_a_list_where_the_bot_is_an_organisations(slack, write):
    slack.is_organisation_install = True

    assert diagnose(write(slack.settings(app_token=slack.app_token)))[0].startswith("fault: Nobody may")


@pytest.mark.parametrize(
    ("answer", "expected"),
    [(Response(200), "ok: "), (Response(401), "answered 401"), (Response(200, "<html>"), "not Windsock's")],
)
def test_doctor_sends_the_route_a_signed_request(slack, write, monkeypatch, answer, expected):
    monkeypatch.setattr(settings, "base_url", lambda: slack.url)
    slack.fail_next(PASS, answer)

    [found] = diagnose(write(slack.settings(signing_secret=slack.signing_secret)))

    assert expected in found
    probe = slack.requests[-1]
    assert probe.path == "/windsock/slack"
    assert (
        probe.headers["X-Slack-Signature"]
        == slack.signed(probe.body, at=START)["headers"]["X-Slack-Signature"]
    )
