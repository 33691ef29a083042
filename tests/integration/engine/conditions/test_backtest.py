"""What `backtest` finds afterwards is what an engine found at the time."""

import json

from airflow_windsock.backtest.past_conditions import PastConditions
from airflow_windsock.host.db.graphs import Graphs
from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.installation import load_config
from tests.support.timeline import START, at

RULES = [
    {"when": "dag_late", "after": "10m"},
    {"when": "task_late", "after": "20m"},
    {"when": "dag_slow", "longer_than": "3x"},
    {"when": "task_slow", "longer_than": "30m"},
]


def test_history_shows_the_occurrences_that_were_seen_live(rig_with, parsed, tmp_path):
    rules = [rule | {"match": {"dag_id": "by_hand"}} for rule in RULES]
    rig = rig_with(*rules)
    for due in (-300, -200, -100):
        rig.add_run("by_hand", at(due), "success", run_type="manual", end_date=at(due + 5))
    run = rig.add_run("by_hand", START, run_type="manual")
    task = rig.add_task(run, "wait", "running", start_date=START)
    for minute in (0, 9, 10, 15, 15 + 1 / 60, 19, 20, 30, 30 + 1 / 60):
        rig.poll_at(at(minute))
        rig.configure(rules)  # which makes it poll again at once
    rig.update("task_instance", task, state="success", end_date=at(40))
    rig.update("dag_run", run, state="success", end_date=at(41))

    [(name,)] = rig.sql("SELECT current_database()")
    metadata = Metadata(f"{parsed.database_url.rpartition('/')[0]}/{name}")
    named = [{"name": rule["when"], "notify": "team"} | rule for rule in rules]
    (tmp_path / "new.yaml").write_text(json.dumps({"receivers": {"team": {"console": {}}}, "rules": named}))
    found = PastConditions(metadata, Graphs(), load_config(tmp_path / "new.yaml").rules, START, at(60)).up_to(
        at(60)
    )
    metadata.close()

    def notified(events):
        return sorted((e.at, e.rule, e.run_id, e.task_id, e.owners, e.tags, e.error) for e in events)

    assert notified(found[:4]) == notified(rig.beginnings())
    assert sorted((e.rule, e.state, e.at) for e in found[4:]) == [
        ("dag_late", "success", at(41)),
        ("dag_slow", "success", at(41)),
        ("task_late", "success", at(40)),
        ("task_slow", "success", at(40)),
    ]
