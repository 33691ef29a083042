"""What `windsock check` says of channels that load, but may not do what is meant."""

import json

import pytest

from airflow_windsock.config.lint import warnings
from airflow_windsock.installation import load_config

PAGERDUTY = {"routing_key": "k" * 32}


@pytest.fixture
def warnings_of(tmp_path):
    def check(channels, **rule):
        receivers = {"pager": channels, "team": {"console": None}}
        rule = {"name": "all", "when": "task_failed", "notify": "pager"} | rule
        path = tmp_path / "windsock.yaml"
        path.write_text(json.dumps({"receivers": receivers, "rules": [rule]}))
        return list(warnings(load_config(path)))

    return check


@pytest.mark.parametrize(
    ("url", "better"),
    [
        ("opsgenie://SECRET", "jira_service_management"),
        ("jira://SECRET", "jira_service_management"),
        ("pagerduty://SECRET@SECRET", "pagerduty"),
    ],
)
def test_a_pager_through_apprise_loads_with_a_warning(warnings_of, url, better):
    [warning] = warnings_of({"apprise": {"url": url}})
    assert warning.startswith('apprise of receiver "pager"')
    assert f'Use the channel "{better}"' in warning
    assert "SECRET" not in warning


def test_pagerduty_is_warned_of_only_where_nothing_would_page(warnings_of):
    [warning] = warnings_of({"pagerduty": PAGERDUTY})
    assert "may page nobody" in warning
    assert not warnings_of({"pagerduty": PAGERDUTY}, severity="critical")
    assert not warnings_of({"pagerduty": PAGERDUTY | {"severities": {"warning": "warning"}}})
    assert not warnings_of(
        {"pagerduty": PAGERDUTY}, notify="team", escalate={"after": "5m", "notify": "pager"}
    )
