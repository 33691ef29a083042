"""An escalation with several steps, from the file through the engine."""

import jsonschema
import pytest
import yaml

from airflow_windsock.config import ConfigError, parse
from airflow_windsock.config.schema import json_schema
from airflow_windsock.notifiers.registry import channel_types
from airflow_windsock.services import operations
from airflow_windsock.store import tables
from tests.support.rig import Rig
from tests.support.timeline import at, failed

on_sqlite = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
CONFIG = """
receivers: {team: {console: }, on-call: {console: }, lead: {console: }}
rules:
  - name: rule
    when: task_failed
    notify: team
    escalate: %s
"""
CHANNELS = {name: channel.settings_type for name, channel in channel_types().items()}
SINGLE = "{after: 15m, notify: on-call}"
STEPS = f"[{SINGLE}, {{after: 1h, notify: [on-call, lead]}}]"


def run(rig, *minutes):
    for minute in minutes:
        rig.restart()
        rig.tick(minute)
    return [(row.created_at, row.receiver) for row in rig.rows(tables.outbox) if row.kind == "opened"]


@on_sqlite
def test_each_step_notifies_at_its_time_and_each_receiver_once(store):
    rig = Rig(store, CONFIG % STEPS)
    rig.tick(0, failed(0))

    assert run(rig, 14, 15, 59, 60, 200) == [(at(0), "team"), (at(15), "on-call"), (at(60), "lead")]


@on_sqlite
def test_an_acknowledgement_stops_the_steps_to_come(store):
    rig = Rig(store, CONFIG % STEPS)
    rig.tick(0, failed(0))
    rig.tick(15)
    operations.request(store, "ack", 1, "ana", "", at(20))

    assert run(rig, 20, 200) == [(at(0), "team"), (at(15), "on-call")]


@on_sqlite
def test_a_single_step_keeps_its_wait_when_it_becomes_a_list(store):
    rig = Rig(store, CONFIG % SINGLE)
    rig.tick(0, failed(0))
    rig.configure(CONFIG % STEPS)

    assert run(rig, 10, 15, 69, 70) == [(at(0), "team"), (at(15), "on-call"), (at(70), "lead")]


@pytest.mark.parametrize(
    ("escalate", "problem"),
    [
        (f"[{SINGLE}, {{after: 15m, notify: lead}}]", "counts from the failure"),
        (f"[{SINGLE}, {{after: 1h, notify: laed}}]", 'escalates to "laed"'),
        (f"[{SINGLE}, {{notify: lead}}]", 'needs "after"'),
        ("\n      after: 5m\n      notify: laed", ':9.*escalates to "laed"'),
        ("lead", "Its keys are after, notify"),
        ("[lead]", "Its keys are after, notify"),
        ("\n    after: 5m", 'belongs under "escalate"'),
    ],
)
def test_a_mistake_is_named(escalate, problem):
    with pytest.raises(ConfigError, match=problem):
        parse(CONFIG % escalate, "windsock.yaml", CHANNELS, {})


@pytest.mark.parametrize("escalate", [SINGLE, STEPS])
def test_the_schema_takes_both_forms(escalate):
    jsonschema.validate(yaml.safe_load(CONFIG % escalate), json_schema(CHANNELS))
