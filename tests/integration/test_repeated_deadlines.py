"""A deadline that is missed again while its alert is open, through the engine to a pager."""

import json

from tests.support.pagerduty import FakePagerDuty
from tests.support.rig import Rig
from tests.support.timeline import failed

RULE = {"name": "late", "when": "dag_late", "by": "07:00", "severity": "critical", "notify": "team"}


def missed(minute):
    return failed(minute, kind="condition", rule="late", run_key=f"spell {minute}", error_type="dag_late")


def test_the_next_day_pages_again_after_the_incident_was_resolved_there(store):
    with FakePagerDuty() as pager:
        rig = Rig(store, json.dumps({"receivers": {"team": {"pagerduty": pager.config}}, "rules": [RULE]}))
        rig.tick(0, missed(0))
        pager.incidents[0].status = "resolved"
        rig.tick(1440, missed(1440))
        rig.tick(1441)

    assert [each.status for each in pager.incidents] == ["resolved", "triggered"]
    assert "team" in rig.config.policy.pagers
