"""Python names can change while the stored form stays."""

from dataclasses import dataclass, fields, make_dataclass
from datetime import timedelta
from typing import NamedTuple

import pytest
from pydantic import TypeAdapter

from airflow_windsock.alerts.conditions import occurrences
from airflow_windsock.alerts.rules import Condition
from airflow_windsock.ingest import snapshot
from airflow_windsock.store.codec import Codec
from airflow_windsock.store.keys import KEYS


def new_class():
    @dataclass
    class Inner:
        new_name: int = 0

    return Inner


def test_a_renamed_field_keeps_its_stored_key_at_any_depth(monkeypatch):
    inner = new_class()
    outer = make_dataclass("Outer", [("first", inner), ("more", dict[str, list[inner | None]])])
    monkeypatch.setitem(KEYS, "Inner", {"new_name": "old"})
    monkeypatch.setitem(KEYS, "Outer", {"first": "one", "more": "more"})
    value, stored = outer(inner(1), {"a": [inner(2)]}), '{"one":{"old":1},"more":{"a":[{"old":2}]}}'

    assert Codec(outer).dump(value) == stored
    assert Codec(outer).load(stored) == value
    assert TypeAdapter(inner).dump_python(inner(1), by_alias=True) == {"new_name": 1}  # as the API writes it


def test_an_unread_field_keeps_its_default_at_any_depth(monkeypatch):
    inner = new_class()
    monkeypatch.setitem(KEYS, "Inner", {"new_name": "old"})

    assert Codec(list[inner], unread={"new_name"}).load('[{"old":1}]') == [inner(0)]


@pytest.mark.parametrize(
    ("keys", "fault"),
    [({}, "no stored key for new_name"), ({"new_name": "a", "gone": "b"}, "no field, for gone")],
)
def test_a_field_and_its_key_come_together(monkeypatch, keys, fault):
    monkeypatch.setitem(KEYS, "Inner", keys)

    with pytest.raises(TypeError, match=fault):
        Codec(list[new_class()])


def test_each_field_of_a_snapshot_has_a_key():
    assert snapshot.KEYS.keys() == {field.name for field in fields(snapshot.Snapshot)}


def test_a_type_that_would_be_stored_by_position_is_refused():
    class Pair(NamedTuple):
        left: int
        right: int

    with pytest.raises(TypeError, match="Make it a dataclass"):
        Codec(Pair)


def test_a_new_field_of_a_condition_changes_its_hash_only_where_it_is_set(monkeypatch):
    grown = make_dataclass("Grown", [("margin", int, 0)], bases=(Condition,), frozen=True)
    before = occurrences._hashed_text(Condition(timedelta(minutes=1)))
    with pytest.raises(TypeError, match="differ in margin"):
        occurrences._hashed_text(grown(timedelta(minutes=1)))

    monkeypatch.setitem(occurrences.HASHED_NAMES, "margin", "margin")

    assert occurrences._hashed_text(grown(timedelta(minutes=1))) == before
    assert occurrences._hashed_text(grown(timedelta(minutes=1), margin=2)) != before
