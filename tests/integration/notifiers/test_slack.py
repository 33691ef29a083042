import logging
import traceback
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_windsock.model.connections import Connection
from airflow_windsock.model.events import Context
from airflow_windsock.notifiers.channel import DeliveryError
from tests.support.http import DROP, HANG, LOSE_REPLY, PASS, SERVER_ERROR, Response, rate_limited
from tests.support.messages import LOG_URL, FixedHost, channel, delivery, entry, follow_up, message, recovery
from tests.support.slack import FakeSlack, text_objects


@pytest.fixture
def slack():
    with FakeSlack() as slack:
        yield slack


def make_bot(slack, **keys):
    return channel("slack", {"token": slack.token, "channel": "#data", "base_url": slack.base_url} | keys)


@pytest.fixture
def bot(slack):
    return make_bot(slack)


@pytest.fixture(params=["webhook", "bot"])
def either(request, slack, bot):
    return bot if request.param == "bot" else channel("slack", {"webhook_url": slack.webhook_url})


def failure_of(sender, sent=None):
    with pytest.raises(DeliveryError) as caught:
        sender.send(sent or delivery())
    return caught.value


@pytest.mark.parametrize("error", ["x" * 4000, "x" * 20_000, "&" * 50_000, "<\n" * 25_000], ids=len)
@pytest.mark.parametrize("tasks", [1, 20])
@pytest.mark.parametrize("reason", [None, "&" * 200], ids=["plain", "reason"])
def test_a_huge_error_is_visibly_shortened_around_dag_task_and_link(slack, either, error, tasks, reason):
    dag_id, task_id = "d" * 250, "t" * 248
    how = {"error": error, "reason": reason, "location": reason}
    either.send(
        delivery(message(*(entry(dag_id=dag_id, task_id=f"{task_id}{n}", **how) for n in range(tasks))))
    )
    [post] = slack.posts
    assert "shortened by" in post.text
    assert f"{dag_id}.{task_id}0" in post.text
    assert f"<{LOG_URL}|Open the log>" in post.text


def test_mentions_links_and_markup_stay_text(slack, either):
    hostile = "<!channel> <@U1> @here ``` *bold* <https://evil.example|click>"
    failure = entry(error=hostile, run_id=hostile, task_id="_load_", owners=(hostile,), marked_by=hostile)
    explained = entry(reason=hostile, reason_details=(hostile,), location=hostile)
    either.send(delivery(message(explained, failure, rule=hostile, labels={"error": hostile})))
    [post] = slack.posts
    markup = "\n".join(text["text"] for text in text_objects(post.payload))
    assert post.mentions == []
    assert "<https://evil" not in markup + post.payload["text"]
    assert "<!channel> <@U1> @here" in post.text
    assert markup.count("```") == 4
    assert "`*bold*`" in markup
    assert "`etl._load_`" in markup


def test_slack_accepts_a_message_whatever_it_holds(slack, bot):
    pieces = st.sampled_from(["&", "<!here>", "`", "* ", "\n", "\0", "\ud800", "😀", "@here ", "x"])
    texts = st.builds(lambda piece, times: piece * times, pieces, st.sampled_from([1, 120, 3000]))

    @settings(max_examples=40, deadline=None, derandomize=True, database=None)
    @given(texts, texts, texts, st.integers(1, 7))
    def check(name, error, other, count):
        context = Context(url="https://x.org/" + other[:120], blocked=(other,) * 12, cut_off=(other,))
        failure = entry(
            dag_id=name, task_id=name, run_id=other, owners=(other,), error=error, context=context
        )
        sent = message(*[failure] * count, rule=other, labels={"error": error})
        bot.send(delivery(replace(sent, kind="refreshed", silent=True), bot.send(delivery(sent))))
        assert slack.refusals == []
        assert slack.posts[-1].mentions == []
        assert "|Open the log>" in slack.posts[-1].text

    check()


def test_a_bot_edits_its_post_and_follows_up_in_the_thread(slack, bot):
    receipt = bot.send(delivery(follow_up(), bot.send(delivery())))
    first = slack.posts[0]
    assert "2 tasks in etl failed" in first.text
    bot.send(delivery(recovery(), receipt))
    assert "failed, since recovered" in first.text
    assert [reply.payload["text"] for reply in slack.replies(first)] == [
        "etl.clean: 1 more failure: ValueError: bad row",
        "etl.load recovered",
    ]
    assert len(slack.posts) == 3


def test_a_silent_message_edits_and_never_posts(slack, bot):
    closed = message(kind="closed", reason="expired")
    bot.send(without_post := delivery(closed))
    receipt = bot.send(delivery())
    assert bot.send(editing := delivery(closed, receipt)) == receipt
    assert "it expired" in slack.posts[0].text
    slack.edit_error = "edit_window_closed"
    bot.send(too_late := delivery(closed, receipt))
    assert [bool(each.skipped) for each in (without_post, editing, too_late)] == [True, False, True]
    assert len(slack.posts) == 1


def test_a_webhook_connection_skips_silent_messages(slack):
    host = FixedHost({"c": Connection("slackwebhook", password=slack.webhook_url)})
    webhook = channel("slack", {"conn_id": "c"}, host)
    webhook.send(silent := delivery(message(kind="refreshed"), webhook.send(delivery())))
    assert silent.skipped
    assert len(slack.requests) == 1


@pytest.mark.parametrize(
    "faults", [[SERVER_ERROR], [LOSE_REPLY], [PASS, SERVER_ERROR], [PASS, rate_limited(1)]]
)
def test_a_retry_after_a_partly_done_send_posts_once(slack, bot, faults):
    sent = delivery(follow_up(), bot.send(delivery()))
    slack.fail_next(*faults)
    assert not failure_of(bot, sent).permanent
    bot.send(sent)
    assert [post.thread_ts for post in slack.posts] == [None, slack.posts[0].ts]


@pytest.mark.parametrize("code", ["cant_update_message", "edit_window_closed"])
def test_under_a_post_that_cannot_be_edited_the_reply_shows_in_the_channel(slack, bot, code):
    receipt = bot.send(delivery())
    slack.edit_error = code
    bot.send(delivery(recovery(), receipt))
    [reply] = slack.replies(slack.posts[0])
    assert reply.payload["reply_broadcast"] is True


@pytest.mark.parametrize(
    "code",
    [
        "restricted_action_thread_locked",
        "restricted_action_non_threadable_channel",
        "cannot_reply_to_message",
    ],
)
def test_a_reply_that_the_thread_cannot_take_is_posted_in_the_channel(slack, bot, code):
    receipt = bot.send(delivery())
    slack.reply_error = code
    bot.send(delivery(recovery(), bot.send(delivery(follow_up(), receipt))))
    assert slack.refusals == [code, code]
    assert [post.thread_ts for post in slack.posts] == [None, None, None]
    assert "since recovered" in slack.posts[0].text


@pytest.mark.parametrize("code", ["update_failed", "external_channel_migrating", "team_added_to_org"])
def test_an_edit_that_fails_for_now_is_tried_again(slack, bot, code):
    receipt = bot.send(delivery())
    slack.edit_error = code
    assert not failure_of(bot, delivery(follow_up(), receipt)).permanent
    assert len(slack.posts) == 1


def test_a_refused_edit_starts_no_second_thread_and_is_no_success(slack, bot):
    receipt = bot.send(delivery())
    slack.edit_error = "no_permission"
    assert failure_of(bot, delivery(message(kind="acknowledged"), receipt)).permanent
    assert bot.send(delivery(follow_up(), receipt)) == receipt
    assert len(slack.replies(slack.posts[0])) == 1


@pytest.mark.parametrize(
    ("code", "advice"), [("token_expired", "rotation"), ("team_not_found", "channel's id")]
)
def test_a_refusal_comes_with_advice(slack, bot, code, advice):
    slack.fail_next(Response(200, {"ok": False, "error": code}))
    assert advice in str(failure_of(bot))


def test_a_deleted_post_is_replaced_by_the_next_message(slack, bot):
    receipt = bot.send(delivery())
    slack.posts.clear()
    bot.send(delivery(recovery(), bot.send(delivery(follow_up(), receipt))))
    assert [post.thread_ts for post in slack.posts] == [None, slack.posts[0].ts]


def test_a_thread_moves_when_the_receiver_changes_its_slack_channel(slack, bot):
    make_bot(slack, channel="#alerts").send(delivery(follow_up(), bot.send(delivery())))
    assert [(post.channel, post.thread_ts) for post in slack.posts] == [("C0DATA", None), ("C0ALERTS", None)]


@pytest.mark.parametrize(
    ("fault", "permanent", "retry_after"),
    [
        (rate_limited(7), False, 7),
        (Response(429, "", {"Retry-After": "soon"}), False, None),
        (SERVER_ERROR, False, None),
        (DROP, False, None),
        (LOSE_REPLY, False, None),
        (Response(200, f"<html>Sign in to reach {FakeSlack.webhook_path}</html>"), False, None),
        (Response(403, f"Denied: {FakeSlack.webhook_path} {FakeSlack.token}"), True, None),
        (Response(410, "channel_is_archived"), True, None),
        (Response(302, "", {"Location": "/elsewhere"}), True, None),
    ],
)
def test_a_fault_is_classified_after_one_request_and_shows_no_secret(
    slack, either, caplog, fault, permanent, retry_after
):
    caplog.set_level(logging.DEBUG)
    slack.fail_next(fault)
    error = failure_of(either)
    assert (error.permanent, error.retry_after, len(slack.requests)) == (permanent, retry_after, 1)
    assert (
        "secret"
        not in (caplog.text + "".join(traceback.format_exception(error.with_traceback(None)))).lower()
    )


@pytest.mark.parametrize(
    ("code", "permanent"),
    [
        ("not_in_channel", True),
        ("invalid_auth", True),
        ("service_unavailable", False),
        ("org_login_required", False),
    ],
)
def test_the_web_apis_errors_come_as_200(slack, bot, code, permanent):
    slack.fail_next(Response(200, {"ok": False, "error": code}))
    error = failure_of(bot)
    assert error.permanent is permanent
    assert code in str(error)


def test_a_hanging_slack_meets_the_time_limit(slack, either, monkeypatch):
    monkeypatch.setattr("airflow_windsock.notifiers.time_budget.TIME_LIMIT", 0.2)
    slack.fail_next(HANG)
    error = failure_of(either)
    assert "timed out" in str(error)
    assert not error.permanent


def test_a_connections_proxy_is_used(slack, monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    with FakeSlack() as proxy:
        proxy.fail_next(Response(200, "ok"))
        connection = Connection("slackwebhook", password=slack.webhook_url, extra={"proxy": proxy.url})
        channel("slack", {"conn_id": "c"}, FixedHost({"c": connection})).send(delivery())
    assert [request.path for request in proxy.requests] == [slack.webhook_url]
