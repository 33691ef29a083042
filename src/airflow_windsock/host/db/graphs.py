"""A graph holds what Windsock needs of a DAG's serialized form: tasks, dependencies and settings."""

import json
import logging
import re
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from sys import intern
from typing import Any

import sqlalchemy as sa

from airflow_windsock.alerts.dependencies.graph import DagLinks
from airflow_windsock.base.batches import batches
from airflow_windsock.host.db import links
from airflow_windsock.host.db.catalog import DagTasks, split_owners
from airflow_windsock.host.db.metadata import Reading
from airflow_windsock.host.db.tables import serialized_dag

log = logging.getLogger(__name__)

DAGS_PER_QUERY = 50  # one can be megabytes
DEFAULT_OWNER = "airflow"
MAX_LABELS = 50
MAX_LABEL_LENGTH = 1000


@dataclass(frozen=True, slots=True)
class Mailing:
    to: tuple[str, ...]
    email_on_failure: bool | None  # None for Airflow's default
    email_on_retry: bool | None


@dataclass(frozen=True, slots=True)
class Graph:
    downstream: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # has every task
    trigger_rules: Mapping[str, str] = field(default_factory=dict)  # those other than all_success
    run_timeout: float | None = None  # seconds
    mailings: Mapping[str, Mailing] = field(default_factory=dict)  # of the tasks that have an `email`
    runbook: str | None = None
    timetable: str | None = None  # as JSON
    starts_at: datetime | None = None
    ends_at: datetime | None = None
    slas: Mapping[str, timedelta] = field(default_factory=dict)  # by task; Airflow 3 has none
    owners: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of the tasks that name any
    labels: Mapping[str, str] = field(default_factory=dict)  # `params.labels`, as airflow-exporter has it
    links: DagLinks = field(default_factory=DagLinks)
    tasks: DagTasks = field(default_factory=DagTasks)


class Graphs:
    """Caches the graphs, and reads a DAG again only when its hash has changed."""

    def __init__(self) -> None:
        self._graphs: dict[str, tuple[str, Graph]] = {}

    def latest(self, reading: Reading, dag_ids: Collection[str]) -> dict[str, Graph]:
        """Return these DAGs' graphs. One with no serialized form (an import error) keeps its last."""
        row = serialized_dag.c
        changed = [
            (dag_id, dag_hash)
            for among in reading.among(row.dag_id, dag_ids)
            for dag_id, dag_hash in reading.rows(_latest_hashes(reading, among))
            if dag_id not in self._graphs or self._graphs[dag_id][0] != dag_hash
        ]
        forms = sa.select(row.dag_id, row.dag_hash, row.data, row.data_compressed)
        for batch in batches(changed, DAGS_PER_QUERY):
            for form in reading.rows_matching(forms, (row.dag_id, row.dag_hash), batch):
                self._graphs[form.dag_id] = (form.dag_hash, _graph(form))
        return self.last_read(dag_ids)

    def last_read(self, dag_ids: Collection[str]) -> dict[str, Graph]:
        return {dag_id: self._graphs[dag_id][1] for dag_id in dag_ids if dag_id in self._graphs}


def _latest_hashes(reading: Reading, among: Any) -> Any:
    row = serialized_dag.c
    hashes = sa.select(row.dag_id, row.dag_hash)
    if not reading.schema.is_airflow_3:  # Airflow 2 keeps one version
        return hashes.where(among)
    newest = sa.select(row.dag_id, sa.func.max(row.created_at).label("at")).where(among)
    found = newest.group_by(row.dag_id).subquery().c
    return hashes.where(row.dag_id == found.dag_id, row.created_at == found.at)


def _graph(form: Any) -> Graph:
    try:
        compressed = form.data_compressed
        return _parse((json.loads(zlib.decompress(compressed)) if compressed else form.data)["dag"])
    except Exception:  # one odd DAG must not stop every pass
        log.warning("Cannot read the serialized form of DAG %r", form.dag_id, exc_info=True)
        return Graph()


def _parse(dag: dict[str, Any]) -> Graph:
    tasks = [wrapped.get("__var", wrapped) for wrapped in dag["tasks"]]
    downstream, trigger_rules, mailings, owners = {}, {}, {}, {}
    for task in tasks:
        task_id, arguments = intern(task["task_id"]), task.get("partial_kwargs", task)
        downstream[task_id] = tuple(map(intern, task.get("downstream_task_ids", ())))
        rule = task.get("trigger_rule") or arguments.get("trigger_rule")
        if rule and rule != "all_success":
            trigger_rules[task_id] = str(rule)
        if mailing := _mailing(arguments):
            mailings[task_id] = mailing
        if isinstance(owner := arguments.get("owner"), str) and owner != DEFAULT_OWNER:
            owners[task_id] = split_owners(owner)
    timeout = float(dag.get("dagrun_timeout") or 0) or None
    rest = {"owners": owners, "labels": _labels(dag), **_timing(dag, tasks)}
    return Graph(
        downstream,
        trigger_rules,
        timeout,
        mailings,
        _runbook(dag),
        links=_links(dag, downstream, trigger_rules),
        tasks=DagTasks(tuple(sorted(downstream)), tuple(sorted(set().union(*owners.values())))),
        **rest,
    )


def _links(
    dag: dict[str, Any], downstream: Mapping[str, tuple[str, ...]], rules: Mapping[str, str]
) -> DagLinks:
    try:
        return links.parse(dag, downstream, rules)
    except Exception:  # the rest of the graph is still of use
        log.warning(
            "Cannot read the dependencies of DAG %r", dag.get("dag_id") or dag.get("_dag_id"), exc_info=True
        )
        return DagLinks()


def _timing(dag: dict[str, Any], tasks: list[dict[str, Any]]) -> dict[str, Any]:
    starts = [each["start_date"] for each in (dag, *tasks) if each.get("start_date")]
    # A task that has no end of its own ends with its DAG.
    ends = [task.get("end_date") or dag.get("end_date") or 0 for task in tasks or [dag]]
    # For a delta or a preset such as "@daily", Airflow 2 keeps only what makes the timetable.
    timetable = dag.get("timetable") or {key: dag.get(key) for key in ("schedule_interval", "timezone")}
    return {
        "timetable": intern(json.dumps(timetable, sort_keys=True)),
        "starts_at": datetime.fromtimestamp(min(starts), timezone.utc) if starts else None,
        "ends_at": datetime.fromtimestamp(max(ends), timezone.utc) if all(ends) else None,
        "slas": {task["task_id"]: timedelta(seconds=task["sla"]) for task in tasks if task.get("sla")},
    }


def _mailing(task: dict[str, Any]) -> Mailing | None:
    email = task.get("email")
    email = email.get("__var") if isinstance(email, dict) else email  # a tuple or a set
    listed = re.split("[,;]", email) if isinstance(email, str) else email if isinstance(email, list) else []
    to = tuple(dict.fromkeys(each.strip() for each in listed if isinstance(each, str) and "@" in each))
    return Mailing(to, task.get("email_on_failure"), task.get("email_on_retry")) if to else None


def _param(dag: dict[str, Any], name: str) -> Any:
    param = dict(dag.get("params") or ()).get(name)
    return param.get("default") if isinstance(param, dict) else param


def _labels(dag: dict[str, Any]) -> dict[str, str]:
    labels = _param(dag, "labels")
    labels = labels.get("__var", labels) if isinstance(labels, dict) else None
    pairs = labels.items() if isinstance(labels, dict) else ()
    plain = [(name, value) for name, value in pairs if isinstance(value, str | int | float)]
    return {_label_text(name): _label_text(value) for name, value in plain[:MAX_LABELS]}


def _label_text(value: object) -> str:
    return str(value)[:MAX_LABEL_LENGTH].encode(errors="replace").decode()


def _runbook(dag: dict[str, Any]) -> str | None:
    link = _param(dag, "runbook")
    return link if isinstance(link, str) and link.startswith(("http://", "https://")) else None
