"""The index of rules saves work, and changes no answer."""

import pytest

from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.policy import Policy
from airflow_windsock.alerts.rulebook import Rulebook
from airflow_windsock.alerts.rules import Rate, Rule
from tests.support.dispatching import replay, rule
from tests.support.timeline import at, failed, succeeded


def tried_on_events(monkeypatch, method):
    """A list that fills with the name of each rule that is asked about an event."""
    tried, original = [], getattr(Rule, method)
    monkeypatch.setattr(Rule, method, lambda self, event: tried.append(self.name) or original(self, event))
    return tried


def test_only_the_rules_that_match_its_dag_are_tried_on_an_event(monkeypatch):
    keys = [(label, value) for label in ("dag_id", "owner", "tag") for value in ("etl", "other")]
    rules = (
        rule(f"{label}={value}", match=Matcher({label: [value]}), rate=Rate(0.5)) for label, value in keys
    )
    rulebook = Rulebook(Policy(rules=tuple(rules)))
    selecting, counting_success = (
        tried_on_events(monkeypatch, "selects"),
        tried_on_events(monkeypatch, "counts_success"),
    )

    rulebook.matching(failed(0, owners=("etl",), tags=("prod", "etl")))
    rulebook.counting_success(succeeded(0, tags=("other",)))

    assert selecting == ["dag_id=etl", "owner=etl", "tag=etl"]
    assert counting_success == ["dag_id=etl", "tag=other"]


@pytest.mark.parametrize("place", ["match", "exclude", "per"])
@pytest.mark.parametrize("label", ["task_id", "run_type", "queue", "owner", "tag"])
def test_a_success_is_matched_anew_only_if_it_differs_in_what_a_rule_reads(monkeypatch, label, place):
    def success(value, **more):
        return succeeded(
            0, **({f"{label}s": (value,)} if label in ("owner", "tag") else {label: value}), **more
        )

    reading = rule(rate=Rate(0.5), **{place: (label,) if place == "per" else Matcher({label: ["a"]})})
    rulebook = Rulebook(Policy(rules=(reading,)))
    first, second = rulebook.counting_success(success("a")), rulebook.counting_success(success("b"))
    tried = tried_on_events(monkeypatch, "counts_success")

    assert first != second
    assert (rulebook.counting_success(success("a", pool="unread")), tried) == (first, [])


def test_a_callbacks_receiver_is_found_in_one_matching(monkeypatch):
    only = rule()
    tried = tried_on_events(monkeypatch, "selects")

    receivers = Rulebook(Policy(rules=(only,))).receivers(only, failed(0, notify=("boss", "team")))

    assert (receivers, tried) == (("team", "boss"), ["rule"])


def test_a_success_under_other_tags_still_ends_a_streak():
    streak = rule(match=Matcher({"tag": ["prod"]}), consecutive=True, threshold=2)
    first, second = failed(0, tags=("prod",)), failed(2, tags=("prod",))

    assert replay([first, second], [streak], at(3))
    assert not replay([first, succeeded(1, tags=("staging",)), second], [streak], at(3))
