"""Labels that the store's encoding cannot hold still match rules and routes."""

from contextlib import closing

import pytest

from airflow_windsock.store.database import Store
from tests.support.rig import Rig
from tests.support.timeline import failed, succeeded

CONFIG = """
receivers: {{team: {{console: }}, other: {{console: }}}}
routes: [{{match: {{{label}: "数?😀"}}, notify: team}}, {{notify: other}}]
rules: [{{name: rule, when: task_failed, match: {{{label}: "数据*"}}, per: [dag_id, {label}]}}]
"""
VALUE = "数据😀"


@pytest.mark.parametrize(
    ("label", "fields"),
    [
        ("tag", {"tags": (VALUE,)}),
        ("owner", {"owners": (VALUE,)}),
        ("error", {"error": VALUE}),
        ("task_id", {"task_id": VALUE}),
        ("run_id", {"run_id": VALUE}),
    ],
)
def test_a_chinese_label_matches_in_a_latin1_database(postgres, label, fields):
    with closing(Store(postgres.create_database(encoding="LATIN1"))) as store:
        rig = Rig(store, CONFIG.format(label=label))
        rig.tick(0, failed(0, **fields), failed(0, dag_id="b"))
        rig.restart()
        rig.tick(1, succeeded(1, **fields))
        rig.tick(20)

        assert [(each.kind, each.message.receiver) for each in rig.notified()] == [
            ("opened", "team"),
            ("recovered", "team"),
        ]
        assert [step.fault for step in rig.engine.steps if step.fault] == []
