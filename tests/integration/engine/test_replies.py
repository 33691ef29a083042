"""What people say and do about an alert shows in its Slack post and thread."""

import pytest

from airflow_windsock.services import operations
from tests.support.http import PASS, SERVER_ERROR, Response
from tests.support.rig import Rig
from tests.support.slack import FakeSlack
from tests.support.timeline import at, failed

pytestmark = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
CONFIG = """
receivers:
  team: {slack: {token: %(token)s, base_url: "%(base_url)s", channel: "#data"}, fallback: spare}
  spare: {slack: {token: %(token)s, base_url: "%(base_url)s", channel: "#alerts"}}
rules: [{name: rule, when: task_failed, notify: team}]
"""


@pytest.fixture
def slack():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture
def rig(store, slack):
    return Rig(store, CONFIG % {"token": slack.token, "base_url": slack.base_url})


def replies(slack):
    return [reply.payload["blocks"][0]["text"]["text"] for reply in slack.replies(slack.posts[0])]


def test_each_comment_is_one_reply_in_order_and_before_the_closing(rig, slack):
    rig.tick(0, failed(0))
    for verb, author, comment in [("ack", "ana", "on it"), ("ack", "bo", "me too"), ("close", "cy", "done")]:
        operations.request(rig.store, verb, 1, author, comment, at(1))

    rig.tick(1)

    assert replies(slack) == ["ana: on it", "bo: me too", "cy: done"]
    assert "Acknowledged by ana." in slack.posts[0].text
    assert "cy closed it by hand." in slack.posts[0].text


def test_an_acknowledgement_without_a_comment_only_edits_the_post(rig, slack):
    rig.tick(0, failed(0))
    operations.request(rig.store, "ack", 1, "ana", "", at(1))

    rig.tick(1)

    [post] = slack.posts
    assert "Acknowledged by ana." in post.text


def test_a_comment_stays_text_and_is_posted_once_through_a_fault_and_a_restart(rig, slack):
    rig.tick(0, failed(0))
    operations.request(rig.store, "ack", 1, "ana", "<!channel> @here " + "&" * 1900, at(1))
    slack.fail_next(PASS, SERVER_ERROR)

    rig.tick(1)
    assert replies(slack) == []
    rig.restart()
    rig.tick(2)

    [reply] = slack.replies(slack.posts[0])
    assert "ana: <!channel> @here &&&" in reply.text
    assert reply.mentions == slack.refusals == []


def test_a_silence_for_the_alert_shows_until_it_ends_and_a_wider_one_edits_nothing(rig, slack):
    rig.tick(0, failed(0))
    [post] = slack.posts
    operations.add_silence(rig.store, operations.matcher({"rule": ["*"]}), "bo", "all", at(1), ends_at=at(9))
    rig.tick(1)
    assert post.edits == []

    own = operations.matcher({"rule": ["rule"], "dag_id": ["etl"]})
    silence = operations.add_silence(rig.store, own, "ana", "known", at(2), ends_at=at(62))
    rig.tick(2)
    assert f"Silenced by ana until {at(62):%Y-%m-%d %H:%M} UTC." in post.text

    operations.expire_silence(rig.store, silence.id, "ana", at(3))
    rig.tick(3)
    assert "Silenced" not in post.text


def test_a_fallback_that_has_the_post_gets_the_replies(rig, slack):
    slack.fail_next(Response(200, {"ok": False, "error": "is_archived"}))
    rig.tick(0, failed(0))
    rig.tick(1)
    for author in ("ana", "bo"):
        operations.request(rig.store, "ack", 1, author, "on it", at(2))

    rig.tick(2)

    assert slack.posts[0].channel == "C0ALERTS"
    assert replies(slack) == ["ana: on it", "bo: on it"]
