"""The dashboard and the rules that Windsock ships."""

import json
import re
from itertools import product

import pytest
import yaml

from airflow_windsock.base.clock import wall_clock
from airflow_windsock.config import Config
from airflow_windsock.store.database import Store
from tests.support.processes import program, run
from tests.support.prometheus import DASHBOARD, RULES, dashboard_queries
from tests.support.scrape import render

RULE_TESTS = RULES.with_suffix(".test.yaml")


def test_the_rules_pass_their_tests_and_each_is_seen_to_fire():
    run([program("promtool"), "test", "rules", RULE_TESTS])

    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    tests = yaml.safe_load(RULE_TESTS.read_text())["tests"]
    fired = {
        case["alertname"] for each in tests for case in each.get("alert_rule_test", ()) if case["exp_alerts"]
    }
    assert fired == {rule["alert"] for rule in group["rules"]}


@pytest.mark.parametrize(
    ("title", "labels", "value"),
    [
        ("Failed runs", "{}", 4),
        ("Runs that succeeded", "{}", 0.75),
        ("Tasks that failed most", '{dag_id="etl", task_id="load"}', 4),
    ],
)
def test_totals_count_on_when_a_deployment_replaces_the_replicas(tmp_path, title, labels, value):
    counters = {
        ("windsock_dag_run_outcomes_total", 'state="failed"'): 1,
        ("windsock_dag_run_outcomes_total", 'state="success"'): 3,
        ("windsock_task_outcomes_total", 'state="failed", task_id="load"'): 1,
    }
    series = [
        {"series": f'{name}{{job="windsock", instance="{instance}", dag_id="etl", {own}}}', "values": values}
        for (name, own), step in counters.items()
        for instance, values in {
            "old": f"_ 10+{step}x2",
            "new_a": f"_ _ _ {10 + 2 * step}+{step}x2",
            "new_b": f"_ _ _ {10 + 2 * step}+{step}x2",
        }.items()
    ]
    expected = [{"labels": labels, "value": value}]
    case = {"expr": dashboard_queries()[f"{title} A"], "eval_time": "50m", "exp_samples": expected}
    test = {"interval": "10m", "input_series": series, "promql_expr_test": [case]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [test]}))

    run([program("promtool"), "test", "rules", tmp_path / "test.yaml"])


def test_they_name_only_metrics_that_are_served(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/store.db")
    served = re.findall(r"# TYPE (\w+)", render(store, Config(), wall_clock()).decode())
    store.close()

    named = re.findall(r"windsock_\w+", RULES.read_text() + DASHBOARD.read_text())
    assert {name.removesuffix("_bucket") for name in named} <= set(served)


def test_the_panels_fill_the_grid_and_follow_the_chosen_data_source():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    places = [panel["gridPos"] for panel in panels]
    cells = [
        cell
        for at in places
        for cell in product(range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"]))
    ]

    assert sorted(cells) == list(product(range(places[-1]["y"] + places[-1]["h"]), range(24)))
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert {panel["datasource"]["uid"] for panel in panels if panel["type"] != "row"} == {"${datasource}"}
