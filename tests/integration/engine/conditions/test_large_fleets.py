"""What checking conditions costs where there are many DAGs."""

import gc
from datetime import timedelta

import pytest

from airflow_windsock.config import parse
from airflow_windsock.engine.conditions.evaluator import ConditionEvaluator
from airflow_windsock.engine.conditions.live_facts import FactsCache, LiveFacts
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.store.leases import LeaderElector
from tests.support import queries
from tests.support.airflow_tables import create_tables
from tests.support.timeline import START

CONFIG = parse("rules: [{name: late, when: dag_late, after: 1h}]", "windsock.yaml", {}, {})


@pytest.fixture
def evaluator(sqlite_store):
    with sqlite_store.writing() as db:
        create_tables(db)
    metadata = Metadata(str(sqlite_store))
    evaluator = ConditionEvaluator(LeaderElector(sqlite_store).try_acquire(), FactsCache(metadata))
    yield evaluator
    assert evaluator.fault is None


@pytest.mark.parametrize(("dags", "period"), [(10, 5), (2000, 5), (4000, 10), (50_000, 30)])
def test_polls_become_rarer_as_they_become_longer(evaluator, dags, period):
    polled_at = []
    for second in range(31):
        with queries.recorded() as sent:
            evaluator.poll(CONFIG, START + timedelta(seconds=second), dags)
        if any("FROM dag" in sql for sql, _ in sent):
            polled_at.append(second)

    assert polled_at == list(range(0, 31, period))


def test_a_polls_facts_are_freed_without_the_garbage_collector(evaluator):
    gc.collect()
    gc.disable()
    try:
        evaluator.poll(CONFIG, START)
        assert not any(type(each) is LiveFacts for each in gc.get_objects())
    finally:
        gc.enable()
