"""A deadline that is missed again while its alert is open, through the engine to a pager."""

import json

import pytest

from airflow_windsock.store import actions, tables
from tests.support.jira import FakeJira
from tests.support.pagerduty import FakePagerDuty
from tests.support.rig import Rig
from tests.support.timeline import failed

RULE = {"name": "late", "when": "dag_late", "by": "07:00", "severity": "critical", "notify": "team"}


def missed(minute):
    return failed(
        minute, kind="condition", rule="late", run_key=f"occurrence {minute}", error_type="dag_late"
    )


class Pager:
    """An engine with one missed deadline, and the incidents of the service that it pages."""

    def __init__(self, store, channel, service, incidents, unanswered, ended):
        config = {"receivers": {"team": {channel: service.config}}, "rules": [RULE]}
        self.rig = Rig(store, json.dumps(config))
        self.incidents, self.unanswered, self.ended = incidents, unanswered, ended
        self.miss(0)

    @property
    def statuses(self):
        return [each.status for each in self.incidents]

    def miss(self, minute):
        self.rig.tick(minute, missed(minute))
        self.rig.restart()
        self.rig.tick(minute + 1)

    def acknowledge(self):
        with self.rig.store.writing() as db:
            actions.request(db, "ack", 1, "ada", "", self.rig.now)
        self.rig.tick(2)
        assert self.statuses == ["acknowledged"]


@pytest.fixture(params=["pagerduty", "jira_service_management"])
def pager(request, store):
    if request.param == "pagerduty":
        with FakePagerDuty() as service:
            yield Pager(store, request.param, service, service.incidents, "triggered", "resolved")
    else:
        with FakeJira() as service:
            yield Pager(store, request.param, service, service.alerts, "open", "closed")


def test_the_next_day_pages_again_after_the_incident_was_resolved_there(pager):
    pager.incidents[0].status = pager.ended
    pager.miss(1440)

    assert pager.statuses == [pager.ended, pager.unanswered]
    assert "team" in pager.rig.config.policy.pagers


def test_the_next_day_pages_again_after_an_acknowledgement(pager):
    pager.acknowledge()
    pager.miss(1440)

    assert pager.statuses == [pager.ended, pager.unanswered]
    assert [row.acknowledged_by for row in pager.rig.rows(tables.alerts)] == [None]


def test_an_acknowledgement_covers_a_deadline_soon_after(pager):
    pager.acknowledge()
    pager.miss(60)
    assert pager.statuses == ["acknowledged"]

    pager.miss(1440)
    assert pager.statuses == [pager.ended, pager.unanswered]
