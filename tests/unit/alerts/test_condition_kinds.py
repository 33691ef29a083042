"""Every kind of condition is complete: it has a name, a record, YAML keys, words and a place in the docs."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from string import Formatter
from typing import get_args

import pytest
from pydantic import TypeAdapter

from airflow_windsock.alerts.conditions import kinds
from airflow_windsock.alerts.conditions.kinds import FOR_EVERYONE, KINDS, WITHOUT_A_DAG
from airflow_windsock.alerts.rules import ConditionWhen
from airflow_windsock.config.conditions import AnyRule

DOCS = Path(__file__).parents[3] / "docs"
SCOPE_LABELS = {"dag": "dag_id", "task": "task_id"}

each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def test_every_name_has_exactly_one_record():
    modules = (import_module(f"{kinds.__name__}.{each.name}") for each in iter_modules(kinds.__path__))

    defined = [kind.name for module in modules for kind in module.DEFINED]

    assert sorted(defined) == sorted(get_args(ConditionWhen))


@each_kind
def test_a_kind_has_one_section_of_yaml_keys_that_groups_by_labels_that_it_has(kind):
    schemas = TypeAdapter(AnyRule).json_schema()["$defs"].values()
    sections = (schema.get("properties", {}) for schema in schemas)

    (keys,) = (keys for keys in sections if keys.get("when", {}).get("const") == kind.name)

    assert set(keys["per"]["default"]) <= set(kind.labels)


@each_kind
def test_a_kinds_labels_agree_with_its_scope(kind):
    assert SCOPE_LABELS.get(kind.scope, kind.scope) in kind.labels
    assert ("dag_id" in kind.labels) == (kind.scope in ("dag", "task"))
    assert ("task_id" in kind.labels) == (kind.scope == "task")


@each_kind
def test_a_kind_has_every_phrase_and_only_placeholders_that_the_rules_page_fills(kind):
    placeholders = {name for _, name, _, _ in Formatter().parse(kind.phrases.opens_when) if name}

    assert all(vars(kind.phrases).values())
    assert placeholders <= {"limit", "deadline"}


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.backtest])
def test_a_backtest_runs_the_live_evaluator(name):
    assert KINDS[name].backtest.evaluator is KINDS[name].evaluator


@each_kind
def test_a_kind_is_documented(kind):
    assert any(f"`{kind.name}`" in page.read_text() for page in DOCS.rglob("conditions.md"))


def test_of_the_kinds_without_a_dag_a_limited_viewer_sees_only_airflows_components():
    assert set(WITHOUT_A_DAG) == {"import_error", "asset_stale", "scheduler_down"}
    assert FOR_EVERYONE == ("scheduler_down",)
