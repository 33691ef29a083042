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
