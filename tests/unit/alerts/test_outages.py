from datetime import timedelta

import pytest

from airflow_windsock.alerts.outages import Fault, Outage, messages
from airflow_windsock.config import ConfigError, parse
from airflow_windsock.engine.self_alert import faults
from airflow_windsock.notifiers.apprise import AppriseChannel, AppriseSettings
from airflow_windsock.notifiers.channel import Delivery
from airflow_windsock.notifiers.console import ConsoleChannel, ConsoleSettings
from airflow_windsock.notifiers.payload import payload
from airflow_windsock.wording import as_text, plain_text, word
from tests.support.timeline import START

ROUTED = """
receivers: {a: {console: }, b: {console: }, c: {console: }, d: {console: }, boss: {console: }}
rules:
  - {name: own, when: task_failed, notify: a, escalate: {after: 1h, notify: boss}}
  - {name: urgent, when: import_error, severity: critical}
  - {name: mild, when: scheduler_down}
routes:
  - {match: {severity: critical}, notify: b}
  - {match: {tag: finance}, notify: c}
  - {notify: d}
"""
OUTAGE = Outage(id="1", since=START, fault=Fault("It broke.", "Fix it.", "OSError: no"), notified=("a",))
[BEGUN] = messages(OUTAGE, START + timedelta(minutes=5))
[OVER] = messages(OUTAGE, START + timedelta(minutes=90), over=True)


def read(text):
    return parse(text, "windsock.yaml", {"console": ConsoleSettings}, {})


@pytest.mark.parametrize(
    ("rules", "receivers"), [((), "abcd"), (["own"], "a"), (["urgent"], "b"), (["mild"], "cd")]
)
def test_the_receivers_are_those_that_the_stopped_rules_could_notify(rules, receivers):
    assert read(ROUTED).self_alert_receivers(rules) == tuple(receivers)


def test_a_named_receiver_must_exist():
    with pytest.raises(ConfigError, match='Did you mean "boss"'):
        read(ROUTED + "self_alert: {notify: bos}")


def test_the_first_message_has_the_cause_and_a_hint():
    assert plain_text(BEGUN).splitlines() == [
        "Windsock is not working",
        f"Since {START:%Y-%m-%d %H:%M} UTC, nobody is notified of failures."
        " One more message will say when that is over.",
        "",
        "  It broke.",
        "  OSError: no",
        "  Fix it.",
        "",
        "Windsock self-alert",
    ]


def test_the_second_ends_the_same_thread_and_says_how_long_it_lasted():
    assert (OVER.kind, OVER.thread) == ("recovered", BEGUN.thread)
    assert "lasted 1 hour 30 minutes" in plain_text(OVER)


def test_a_channel_that_reads_a_messages_values_itself_finds_the_cause():
    assert payload(BEGUN, word(BEGUN))["failures"][0]["error"] == "It broke.\nOSError: no\nFix it."


@pytest.mark.parametrize(("title", "start"), [("[staging] {{ title }}", "[staging] "), ("A task broke", "")])
def test_a_template_may_add_to_the_title_and_hides_nothing(title, start):
    channel = ConsoleChannel(ConsoleSettings(template={"title": title, "text": "See the wiki"}), None)

    assert as_text(channel.word(Delivery("id", BEGUN, {}))) == start + plain_text(BEGUN)


@pytest.mark.parametrize(("url", "wanted"), [("json://localhost", True), ("pagerduty://key@token", False)])
def test_apprise_takes_it_unless_it_leads_to_a_pager(url, wanted):
    assert AppriseChannel(AppriseSettings(url=url), None).wants(BEGUN) is wanted


@pytest.mark.parametrize(
    "text",
    [
        "cannot reach postgresql://airflow:hunter2@db/airflow",
        'could not translate host name "hunter2@db" to address',
        "invalid dsn: user=airflow password='a hunter2' host=db",
    ],
)
def test_an_error_loses_any_password(text):
    for fault in (faults.of_store(OSError(text)), faults.of_error(OSError(text), error_text=True)):
        assert fault.error.startswith(f"OSError: {text[:12]}")
        assert "hunter2" not in fault.error
