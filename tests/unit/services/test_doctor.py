import pytest

from airflow_windsock.alerts.matching import Matcher
from airflow_windsock.alerts.rules import Rule
from airflow_windsock.model.dags import Dag
from airflow_windsock.services.doctor import could_match

ETL = Dag("etl", owners=("ann", "bob"), tags=("prod",), task_ids=("load", "check"))


@pytest.mark.parametrize(
    ("match", "exclude", "expected"),
    [
        ({}, {}, True),
        ({"dag_id": ["e*"], "tag": ["dev", "prod"], "owner": ["bob"], "task_id": ["load"]}, {}, True),
        ({"dag_id": ["ETL"]}, {}, False),
        ({"dag_id": ["etl"], "tag": ["dev"]}, {}, False),
        ({"task_id": ["lod"]}, {}, False),
        ({"error": ["*timeout*"]}, {}, True),
        ({}, {"tag": ["prod"]}, False),
        ({}, {"tag": ["prod"], "error": ["*timeout*"]}, True),
        ({}, {"task_id": ["load"]}, True),
    ],
)
def test_a_rule_could_match_unless_what_is_known_of_the_dag_rules_it_out(match, exclude, expected):
    rule = Rule(name="rule", when="task_failed", match=Matcher(match), exclude=Matcher(exclude))

    assert could_match(rule, ETL) is expected
