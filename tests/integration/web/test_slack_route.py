"""Clicks on a real engine's posts, sent to `POST /slack` as Slack sends them."""

import copy
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import yaml
from fastapi.testclient import TestClient

from airflow_windsock.installation import Installation
from airflow_windsock.services import operations, post_silences, slack_clicks
from airflow_windsock.store import pruning, tables
from airflow_windsock.web.app import create_app
from tests.support.http import SERVER_ERROR
from tests.support.rig import Rig
from tests.support.slack_app import FakeSlackApp
from tests.support.timeline import at, failed, succeeded
from tests.support.waiting import wait_for

on_sqlite = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
OTHER_SECRET = "0123456789abcdef0123456789abcdef"


class Site:
    """An engine and the route, on one store and one file."""

    def __init__(self, slack, store, store_url, home):
        self.slack, self._store, self._store_url, self._file = slack, store, store_url, home / "windsock.yaml"

    def start(self, rule=None, routes=(), **keys):
        own = self.slack.settings(**{"signing_secret": self.slack.signing_secret, **keys})
        other = self.slack.settings("#alerts", signing_secret=OTHER_SECRET)
        rule = {
            "name": "rule",
            "when": "task_failed",
            **({} if routes else {"notify": "team"}),
            **(rule or {}),
        }
        config = {
            "store": {"url": self._store_url},
            "receivers": {"team": {"slack": own}, "other": {"slack": other}},
            "rules": [rule],
            **({"routes": list(routes)} if routes else {}),
        }
        self._file.write_text(yaml.safe_dump(config))
        self.rig = Rig(self._store, self._file.read_text())
        self.installation = Installation(self._file)
        self.client = TestClient(create_app(self.installation, lambda: self.rig.now))
        return self

    def post_of(self, *events):
        self.rig.tick(0, *(events or [failed(0)]))
        return next(post for post in self.slack.posts if post.channel == "C0DATA")

    def send(self, click, **signing):
        return self.client.post("/slack", **self.slack.signed(click, **{"at": self.rig.now, **signing}))

    def click(self, post, label, **who):
        click = self.slack.click(post, label, at=self.rig.now, **who)
        assert self.send(click).status_code == 200
        return click

    def answer_to(self, post, label, **who):
        return self.slack.private_answer(self.click(post, label, **who))

    def actions(self):
        return [(row.verb, row.author) for row in self.rig.rows(tables.actions)]

    def silences(self):
        return operations.list_silences(self.rig.store, at(-1))


@pytest.fixture
def slack():
    with FakeSlackApp() as slack:
        yield slack
        assert slack.refusals == []


@pytest.fixture
def site(slack, store, store_url, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    site = Site(slack, store, store_url, tmp_path)
    yield site
    site.installation.store().close()


@on_sqlite
def test_only_the_first_post_of_an_open_alert_has_buttons(site, slack):
    post = site.start({"settle": "1s"}).post_of()
    assert list(post.controls) == [
        *("Acknowledge", "Silence 1h", "Retry", "Silence 4 hours", "Silence 1 day", "Silence 1 week"),
        *("Silence until it succeeds", "Close the alert"),
    ]
    assert post.controls["Retry"][0]["url"] == "https://airflow.example.com/windsock/alerts/1/retry"
    site.click(post, "Retry")  # Slack reports a link button's click too

    site.rig.tick(1, failed(1, task_id="other"))
    site.rig.tick(2)
    assert len(post.controls) == 8
    site.rig.tick(3, succeeded(3), succeeded(3, task_id="other"))
    site.rig.tick(4)

    assert [each.controls for each in slack.posts] == [{}, {}, {}]
    assert site.actions() == []


@on_sqlite
def test_without_a_transport_a_post_has_no_buttons(site):
    assert site.start(signing_secret="").post_of().controls == {}


def test_a_click_is_stored_before_it_is_answered_and_once_however_often_it_comes(site, slack):
    post = site.start().post_of()
    clicks = [slack.click(post, label, at=at(0)) for label in ("Acknowledge", "Silence 1h") for _ in range(3)]
    site.installation.store().is_current()

    with ThreadPoolExecutor(len(clicks)) as threads:
        assert {answer.status_code for answer in threads.map(site.send, clicks)} == {200}

    assert sorted(site.actions()) == [("ack", "ana (Slack)"), ("silence", "ana (Slack)")]
    assert post.edits == []
    site.rig.wait(1)
    assert (
        f"Acknowledged by ana (Slack). Silenced by ana (Slack) until {at(60):%Y-%m-%d %H:%M} UTC."
        in post.text
    )
    assert "Acknowledge" not in post.controls
    assert site.send(clicks[0]).status_code == 200
    assert len(site.actions()) == 2


@on_sqlite
def test_a_second_person_is_told_who_was_first(site):
    post = site.start().post_of()
    site.click(post, "Acknowledge")
    site.click(post, "Silence 4 hours")

    assert "acknowledged already, by ana (Slack)" in site.answer_to(post, "Acknowledge", name="bo")
    assert "silenced already, by ana (Slack)" in site.answer_to(post, "Silence 1h", name="bo")
    site.click(post, "Silence 1 day", name="bo")
    assert [each.ends_at for each in site.silences()] == [at(4 * 60), at(24 * 60)]


@on_sqlite
def test_a_click_that_comes_again_does_not_bring_back_an_expired_silence_but_a_new_one_does(site):
    post = site.start().post_of()
    click = site.click(post, "Silence 1h")
    operations.expire_silence(site.rig.store, 1, "bo", at(1))
    site.rig.tick(2)

    assert site.send(click, at=at(0)).status_code == 200
    assert len(site.silences()) == 1
    site.click(post, "Silence 1h")
    assert len(site.silences()) == 2


@on_sqlite
def test_a_silence_covers_only_the_tasks_and_dags_of_its_own_post(site, slack):
    routes = [
        {"match": {"owner": "ours"}, "notify": "team"},
        {"match": {"owner": "theirs"}, "notify": "other"},
    ]
    ours = [("a", "x"), ("b", "x"), ("c", "y[1]")]
    post = site.start({"per": []}, routes).post_of(
        *(failed(0, dag_id=dag_id, task_id=task_id, owners=("ours",)) for dag_id, task_id in ours),
        failed(0, dag_id="a", task_id="y[1]", owners=("theirs",)),
    )

    site.click(post, "Silence 1h")
    site.rig.wait(1)

    assert [each.match.globs for each in site.silences()] == [
        {"rule": ("rule",), "dag_id": ("a", "b"), "task_id": ("x",)},
        {"rule": ("rule",), "dag_id": ("c",), "task_id": ("y[[]1]",)},
    ]
    assert {each.channel: "Silenced" in each.text for each in slack.posts} == {
        "C0DATA": True,
        "C0ALERTS": False,
    }


@on_sqlite
def test_each_task_is_silenced_until_its_own_success(site, slack):
    post = site.start().post_of(failed(0), failed(0, task_id="other"))
    site.click(post, "Silence until it succeeds")

    site.rig.tick(1, succeeded(1))
    site.rig.tick(2, failed(2, task_id="other", error="new"))
    site.rig.tick(30)

    assert "Silenced by ana (Slack) until it succeeds." in post.text
    assert [each.ends_at == at(1) for each in site.silences()] == [True, False]
    assert slack.replies(post) == []


@on_sqlite
def test_a_task_that_has_recovered_is_not_silenced_until_its_next_success(site):
    post = site.start().post_of(failed(0), failed(0, task_id="other"))
    site.rig.tick(1, succeeded(1))

    site.click(post, "Silence until it succeeds")

    assert [each.match.globs["task_id"] for each in site.silences()] == [("other",)]


@on_sqlite
def test_a_post_whose_tasks_have_all_recovered_has_nothing_to_wait_for(site):
    routes = [{"match": {"task_id": "load"}, "notify": "team"}, {"notify": "other"}]
    post = site.start({}, routes).post_of(failed(0), failed(0, task_id="other"))
    site.rig.tick(1, succeeded(1))

    assert "succeeded already" in site.answer_to(post, "Silence until it succeeds")
    assert site.silences() == []


@on_sqlite
def test_a_storm_is_silenced_for_a_time_but_not_task_by_task(site):
    many = post_silences.MOST_SILENCES + 1
    post = site.start().post_of(*(failed(0, task_id=f"t{number}") for number in range(many)))

    assert "more than 50 silences" in site.answer_to(post, "Silence until it succeeds")
    assert site.silences() == []
    site.click(post, "Silence 1h")
    assert sum(len(each.match.globs["task_id"]) for each in site.silences()) == many


@on_sqlite
def test_a_post_acts_on_the_alert_that_continues_its_thread(site):
    post = site.start().post_of()
    site.rig.tick(1, succeeded(1))
    assert site.answer_to(post, "Acknowledge") == slack_clicks.CLOSED
    site.rig.tick(2, failed(2))

    site.click(post, "Acknowledge")
    site.rig.wait(1)

    assert [row.acknowledged_by for row in site.rig.rows(tables.alerts)] == [None, "ana (Slack)"]


@on_sqlite
def test_closing_shows_who_did_and_a_later_click_gets_a_private_answer(site):
    post = site.start().post_of()
    as_first_seen = copy.deepcopy(post)
    site.click(post, "Close the alert")
    assert site.answer_to(post, "Close the alert") == slack_clicks.CLOSED
    site.rig.tick(1)

    assert "ana (Slack) closed it by hand." in post.text
    assert post.controls == {}
    assert site.answer_to(as_first_seen, "Silence 1h") == slack_clicks.CLOSED
    with site.rig.store.writing() as db:
        pruning.prune(db, at(10))
    assert site.answer_to(as_first_seen, "Acknowledge") == slack_clicks.UNKNOWN_POST
    assert site.actions() == site.silences() == []


@on_sqlite
def test_strangers_and_members_outside_the_list_are_refused_privately(site):
    post = site.start(allowed_users="U0ANA").post_of()

    assert site.answer_to(post, "Acknowledge", workspace="T0THEIRS") == slack_clicks.OTHER_WORKSPACE
    assert site.answer_to(post, "Close the alert", user="U0BO") == slack_clicks.NOT_LISTED
    assert site.actions() == []
    site.click(post, "Acknowledge")
    assert site.actions() == [("ack", "ana (Slack)")]


@on_sqlite
def test_an_organisations_bot_lets_nobody_click_without_a_list(site, slack):
    slack.is_organisation_install = True

    assert site.answer_to(site.start().post_of(), "Acknowledge") == slack_clicks.NOT_LISTED


@on_sqlite
def test_a_click_counts_only_from_the_app_and_the_channel_that_got_the_post(site, slack):
    post = site.start().post_of()
    by_other_app, elsewhere = (slack.click(post, "Acknowledge") for _ in range(2))
    elsewhere["container"]["channel_id"] = "C0ALERTS"

    site.send(by_other_app, secret=OTHER_SECRET)
    site.send(elsewhere)

    assert slack.private_answer(by_other_app) == slack.private_answer(elsewhere) == slack_clicks.UNKNOWN_POST
    assert site.actions() == []


@on_sqlite
def test_forged_stale_and_malformed_requests_get_a_4xx_and_cause_nothing(site, slack):
    click = slack.click(site.start().post_of(), "Acknowledge")
    signed, requests_before = slack.signed(click, at=at(0)), len(slack.requests)

    def status(content=signed["content"], headers=signed["headers"]):
        return site.client.post("/slack", content=content, headers=headers).status_code

    assert site.send(click, secret="guessed").status_code == 401
    assert [site.send(click, at=at(minute)).status_code for minute in (-5.1, 5.1)] == [401, 401]
    assert status(content=signed["content"].replace(b"ana", b"eve")) == status(headers={}) == 401
    assert status(headers={**signed["headers"], "X-Slack-Request-Timestamp": "1e9"}) == 401
    assert status(content=b"x" * 2_000_000) == 413
    for body in (b"", b"\xff", b"payload=%7B", b"payload=" + b"[" * 500_000):
        assert site.send(body).status_code == 400
    for no_click in (
        [],
        {"type": "shortcut"},
        click | {"actions": "x"},
        click | {"user": None},
        b"ssl_check=1",
    ):
        assert site.send(no_click).status_code == 200
    assert status(content=b"ssl_check=1&" + signed["content"], headers={}) == 200
    assert site.actions() == slack.requests[requests_before:] == []


@on_sqlite
def test_a_response_url_outside_the_api_address_is_not_called_or_logged(site, slack, caplog):
    click = slack.click(site.start().post_of(), "Acknowledge", workspace="T0THEIRS")

    with caplog.at_level(logging.DEBUG, "airflow_windsock"):
        site.send(click | {"response_url": f"{slack.base_url}../elsewhere/ResponseSecret"})
        wait_for(lambda: "gets no answer" in caplog.text, "the warning")

    assert [request.path for request in slack.requests] == ["/api/chat.postMessage", "/api/auth.test"]
    assert "ResponseSecret" not in caplog.text


@on_sqlite
def test_a_click_is_not_taken_while_its_workspace_cannot_be_checked(site, slack):
    click = slack.click(site.start().post_of(), "Acknowledge")
    slack.fail_next(SERVER_ERROR)

    assert site.send(click).status_code == 503
    assert slack.private_answer(click) == slack_clicks.NOT_CONFIRMED
    assert site.actions() == []


@on_sqlite
def test_a_store_that_hangs_is_answered_for_and_the_click_may_be_repeated(site, slack, monkeypatch):
    click = slack.click(site.start().post_of(), "Silence 1h", at=at(0))
    threads_before = set(threading.enumerate())

    with monkeypatch.context() as patch, site.rig.store.writing():
        patch.setattr(slack_clicks, "TIME_LIMIT", 0.2)
        assert site.send(click).status_code == 503
        assert slack.private_answer(click) == slack_clicks.NOT_CONFIRMED

    assert site.send(click).status_code == 200
    for late in set(threading.enumerate()) - threads_before:
        late.join(10)
    assert len(site.silences()) == 1


@on_sqlite
def test_a_click_waits_in_the_store_while_no_engine_runs(site):
    post = site.start().post_of()
    site.rig.now += timedelta(minutes=10)

    assert site.answer_to(post, "Acknowledge") == slack_clicks.NO_ENGINE
    site.rig.restart()
    site.rig.wait(1)
    assert "Acknowledged by ana (Slack)." in post.text
