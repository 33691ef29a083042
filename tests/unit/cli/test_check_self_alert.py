import json

import pytest

PAGED = f"""
receivers:
  pager: {{pagerduty: {{routing_key: {"k" * 32}}}}}
  chat: {{console: }}
rules: [{{name: failures, when: task_failed, severity: critical, notify: pager}}]
"""


@pytest.mark.parametrize(
    ("more", "warned"),
    [
        ("", ["nobody"]),
        ("self_alert: {notify: [pager, chat]}", ['receiver "pager"']),
        ("self_alert: {notify: chat}", []),
        ("self_alert: {notify: []}", []),
        ("heartbeat: {url: 'https://example.com/ping'}", []),
    ],
)
def test_check_warns_of_a_self_alert_that_would_reach_only_pagers(windsock, config, more, warned):
    config.write_text(PAGED + more)

    warnings = json.loads(windsock("check", "--json").stdout)["warnings"]

    assert [each.partition(" will ")[0] for each in warnings] == warned


@pytest.mark.parametrize(
    ("channel", "is_unreached"),
    [
        ("email: {to_task: true}", True),
        ("email: {to_task: true, to: a@x.org}", False),
        ("apprise: {url: 'opsgenie://key'}", True),
        ("apprise: {url: 'json://127.0.0.1'}", False),
    ],
)
def test_check_asks_each_channel_whether_it_takes_the_self_alert(windsock, config, channel, is_unreached):
    config.write_text(PAGED.replace("console: ", channel).replace("notify: pager", "notify: [pager, chat]"))

    warnings = json.loads(windsock("check", "--json").stdout)["warnings"]

    assert any(each.startswith("nobody will be notified") for each in warnings) is is_unreached
