import re

import pytest

from tests.support.messages import channel, delivery, digest, follow_up, group, message
from tests.support.slack import FakeSlack


@pytest.fixture
def slack():
    with FakeSlack() as slack:
        yield slack


@pytest.fixture
def bot(slack):
    return channel("slack", {"token": slack.token, "base_url": slack.base_url, "channel": "#data"})


def test_a_rate_limited_opening_posts_nothing_and_a_later_message_posts_afresh(slack, bot):
    receipt = bot.send(delivery(message(folded=True)))
    assert slack.requests == []
    bot.send(delivery(follow_up(), receipt))
    assert [post.thread_ts for post in slack.posts] == [None]


def test_an_acknowledgement_only_edits_the_post(slack, bot):
    bot.send(delivery(message(kind="acknowledged", acknowledged_by="ana"), bot.send(delivery())))
    [post] = slack.posts
    assert "Acknowledged by ana." in post.text


@pytest.mark.parametrize(("groups", "size", "width"), [(1, 600, 9), (30, 20, 9), (30, 20, 240), (3, 2, 9)])
def test_a_digest_fits_and_its_counts_add_up(slack, bot, groups, size, width):
    names = [[f"dag_{g}_{n}_".ljust(width, "x") for n in range(size)] for g in range(groups)]
    bot.send(delivery(digest(*(group(each, error="<&>" * 900) for each in names))))
    text = slack.posts[0].text
    more = sum(int(count) for count in re.findall(r"[Aa]nd (\d+) more", text))
    assert len(re.findall(r"dag_\d", text)) + more == groups * size
