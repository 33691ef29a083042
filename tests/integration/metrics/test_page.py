"""The page that a server keeps between scrapes."""

import re
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient
from prometheus_client.openmetrics.parser import text_string_to_metric_families as parse_openmetrics

from airflow_windsock.config import Config, Metrics
from airflow_windsock.installation import Installation
from airflow_windsock.metrics import exposition
from airflow_windsock.metrics.page import Page
from airflow_windsock.model.dags import Dag
from airflow_windsock.store import dags, events, tables
from airflow_windsock.store.key_values import SAMPLE, Pool, Sample
from airflow_windsock.web.app import create_app
from tests.support import queries
from tests.support.processes import program, run
from tests.support.rig import Rig, one_rule
from tests.support.scrape import Scrape, render
from tests.support.timeline import START, at, failed, succeeded

TASKS = "windsock_task_outcomes_total"
ODD = 'we"ird\n\\ größe}'


class Replica:
    def __init__(self, store, **options):
        self.store, self.config, self._page = store, Config(metrics=Metrics(**options)), Page()

    def scrape(self):
        """Scrapes, and checks that the cached page equals a fresh one."""
        sections = self._page.read(self.store, self.config, START)
        text = exposition.write(sections)
        assert text == render(self.store, self.config, START)
        return Scrape(text.decode())

    def queries(self):
        with queries.recorded() as sent:
            self._page.read(self.store, self.config, START)
        return sent


def write(store, *outcomes, listed=()):
    with store.writing() as db:
        dags.save(db, listed)
        events.record(db, outcomes)


def test_every_replica_shows_each_change_at_its_next_scrape(store):
    rig, replicas = Rig(store, one_rule()), [Replica(store), Replica(store)]
    for minute in range(1, 5):
        rig.tick(minute, failed(minute, run=minute, dag_id="ab"[minute % 2], duration=minute))

        for replica in replicas[: 1 + minute % 2]:
            assert replica.scrape().total(TASKS, state="failed") == minute


def test_a_scrape_reads_only_the_dags_that_changed(store):
    write(store, *(failed(0, dag_id=f"dag_{number}") for number in range(50)))
    replica = Replica(store)
    replica.scrape()

    idle = replica.queries()
    write(store, succeeded(1, dag_id="dag_7"))
    busy = replica.queries()

    assert len(idle) <= 9
    assert not re.search("windsock_(outcomes|durations|dags|events)", str(idle))
    assert len(busy) == len(idle) + 5
    of_dags = [sent for sent in busy if re.search("windsock_(outcomes|durations|dags)", sent[0])]
    assert [set(re.findall(r"dag_\d+'", str(parameters))) for _, parameters in of_dags] == [{"dag_7'"}] * 4


def test_a_removed_dags_series_go_and_its_counters_come_back_with_it(store):
    rig, replica = Rig(store, one_rule()), Replica(store)
    rig.tick(0, succeeded(0, kind="dag"), failed(0, run=1, duration=5))
    with store.writing() as db:
        SAMPLE.put(db, Sample(running_since={"etl": START}, tasks={"etl": {"queued": 1}}))
    before = replica.scrape()

    rig.airflow.dag_ids.remove("etl")
    rig.tick(1)
    assert '"etl"' not in replica.scrape().text
    assert rig.alerts() == [(1, "dag_removed")]

    rig.airflow.dag_ids.add("etl")
    rig.tick(2)
    assert replica.scrape().series(TASKS) == before.series(TASKS)


def test_imported_history_shows_until_a_listing_lacks_its_dag(store):
    replica = Replica(store)
    write(store, failed(0), failed(0, dag_id="long_gone"))
    assert replica.scrape().total(TASKS) == 2

    Rig(store, one_rule()).tick(1)

    assert {sample.labels["dag_id"] for sample in replica.scrape().samples(TASKS)} == {"etl", "a", "b"}


def test_a_store_that_was_emptied_leaves_nothing_on_the_page(store):
    replica = Replica(store)
    write(store, failed(0))
    replica.scrape()
    with store.writing() as db:
        for table in (tables.outcomes, tables.revisions):
            db.execute(table.delete())

    assert replica.scrape().samples(TASKS) == []


def test_task_labels_can_be_dropped(store):
    write(store, failed(0), failed(0, task_id="other"), listed=[Dag("quiet", task_ids=("load",))])
    replica = Replica(store)
    replica.scrape()
    replica.config = replace(replica.config, metrics=Metrics(task_labels=False))

    assert replica.scrape().series(TASKS) == {
        (TASKS, ("dag_id", "etl"), ("state", "failed")): 2,
        (TASKS, ("dag_id", "quiet"), ("state", "failed")): 0,
    }


def test_tags_become_labels_of_each_series_of_their_dag(store):
    replica = Replica(store, tag_labels=["team", "prod", "cost_unit", "unused", "team"])
    write(store, succeeded(0, kind="dag", duration=1), listed=[Dag("etl", task_ids=("load",))])
    replica.scrape()
    tags = ("team=ml", "team:data", "team:", "prod", "Cost-Unit: 7:a", "other:x", "unused=", "dag_id:x", ":")
    write(store, listed=[Dag("etl", tags=tags)])
    with store.writing() as db:
        SAMPLE.put(db, Sample(running_since={"etl": START}))

    series = [dict(labels) for _, *labels in replica.scrape().series() if ("dag_id", "etl") in labels]
    assert len(series) == 17
    assert {(*(each.pop(name) for name in ("team", "prod", "cost_unit")),) for each in series} == {
        ("data,ml", "true", "7:a")
    }
    assert {name for each in series for name in each} == {"dag_id", "state", "le"}


@pytest.fixture
def odd_client(tmp_path):
    """Of a server with a series of every kind, and odd text in every label."""
    config = tmp_path / "windsock.yaml"
    config.write_text(
        f"store: {{url: 'sqlite:///{tmp_path}/w.db'}}\nmetrics: {{public: true, tag_labels: team}}"
    )
    installation = Installation(config)
    outcomes = (
        failed(0, dag_id=ODD, task_id=ODD, duration=1),
        succeeded(0, dag_id=ODD, kind="dag", duration=1),
    )
    write(installation.store(), *outcomes, listed=[Dag(ODD, tags=(f"team:{ODD}",), task_ids=(ODD,))])
    with installation.store().writing() as db:
        SAMPLE.put(
            db, Sample({ODD: START}, {ODD: {"queued": 2}}, {ODD: START}, {ODD: Pool(None, 1, 0)}, START, 0)
        )
    return TestClient(create_app(installation, lambda: at(1)))


def test_odd_text_stays_text(odd_client):
    scrape = Scrape(odd_client.get("/metrics").text)

    run([program("promtool"), "check", "metrics"], input=scrape.text)
    assert scrape.total(TASKS, dag_id=ODD, task_id=ODD, team=ODD) == 1
    assert scrape.total("windsock_task_queued_seconds", dag_id=ODD) == 60
    assert scrape.total("windsock_pool_slots", pool=ODD) == float("inf")


def test_openmetrics_and_gzip_are_served_on_request_with_the_same_series(odd_client):
    plain = odd_client.get("/metrics", headers={"Accept-Encoding": "identity"})
    asked = odd_client.get("/metrics", headers={"Accept": exposition.OPENMETRICS, "Accept-Encoding": "gzip"})

    assert (plain.headers["Content-Type"], plain.headers.get("Content-Encoding")) == (exposition.TEXT, None)
    assert (asked.headers["Content-Type"], asked.headers["Content-Encoding"]) == (
        exposition.OPENMETRICS,
        "gzip",
    )
    samples = [sample for family in parse_openmetrics(asked.text) for sample in family.samples]
    assert {(s.name, *sorted(s.labels.items())): s.value for s in samples} == Scrape(plain.text).series()
