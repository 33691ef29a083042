"""How well and how quickly a missed deadline is foreseen, on simulated chains of DAGs."""

import json
from collections import Counter
from contextlib import closing
from itertools import pairwise
from random import Random
from statistics import median
from time import process_time

from airflow_windsock.alerts.dependencies.forecast import Forecaster, RunDeadline
from airflow_windsock.alerts.dependencies.graph import DependencyGraph
from benchmarks.chains import Chain, moment
from benchmarks.databases import execute
from benchmarks.fleet import TASKS
from benchmarks.growth import TENTH
from benchmarks.reconciling import Reader
from benchmarks.table import TableRow, duration
from benchmarks.timing import seconds

FIRST_SEED = 10_000  # the constants of the forecast were chosen on seeds below 400
CHAINS = 1000  # each has a healthy day and a troubled one
STEP = 2  # minutes between checks
POLLS = 15
DEADLINES, DAGS = 200, 2000


def measure(bench):
    yield from accuracy(count(range(FIRST_SEED, FIRST_SEED + bench.scaled(CHAINS))))
    yield speed(bench.scaled(DEADLINES), bench.scaled(DAGS))
    yield from polls(bench)


def accuracy(counts):
    def row(what, part, whole, target="", is_met=None):
        share = counts[part] / max(counts[whole], 1)
        return TableRow(
            what, f"{share:.1%} ({counts[part]} of {counts[whole]})", target, is_met and is_met(share)
        )

    what = "misses warned of 15 minutes ahead, of those whose cause began 30 minutes ahead"
    yield row(what, "foreseen", "misses", "90%", lambda share: share >= 0.9)
    yield row("the same, of slowdowns alone", "foreseen slow", "misses slow")
    yield row(
        "days with no planted trouble that get a warning", "false", "healthy", "under 2%", lambda s: s < 0.02
    )
    yield row("of those, days that did miss their deadline", "false but late", "false")
    yield row(
        "first warnings of a miss that name the planted cause", "right", "named", "95%", lambda s: s >= 0.95
    )
    yield row("troubled days that meet their deadline, and get a warning", "needless", "met")
    yield row("warned days on which the warning ends and begins again", "flapped", "warned")


def count(seeds):
    counts = Counter()
    for seed in seeds:
        chain = Chain("chain", Random(seed))
        trouble = chain.trouble()
        healthy, troubled = chain.day(), chain.day(trouble)
        false, found = warnings(chain, healthy), warnings(chain, troubled)
        counts.update(healthy=1, false=int(bool(false)))
        counts["false but late"] += bool(false) and healthy.ended[chain.last] > chain.deadline
        counts["warned"] += bool(false) + bool(found)
        counts["flapped"] += (len(false) > 1) + (len(found) > 1)
        if troubled.ended[chain.last] <= chain.deadline:
            counts.update(met=1, needless=int(bool(found)))
            continue
        if found:
            cause = found[0][1]
            counts.update(named=1, right=int((cause.dag_id, cause.task_id) == trouble.task))
        planted, is_slow = troubled.tasks[trouble.task], trouble.repair is None
        if (planted.start if is_slow else planted.failed[0]) <= chain.deadline - 30:
            foreseen = bool(found) and found[0][0] <= chain.deadline - 15
            counts.update({"misses": 1, "foreseen": int(foreseen)})
            counts.update({"misses slow": int(is_slow), "foreseen slow": int(is_slow and foreseen)})
    return counts


def warnings(chain, day):
    """The minute and the cause of each beginning of a warning."""
    graph, found, warned = DependencyGraph(chain.links), [], False
    for minute in range(int(chain.start), int(min(chain.deadline, day.ended[chain.last])), STEP):
        forecaster = Forecaster(graph, chain.states(day, minute), moment(minute))
        forecast = forecaster.forecast(_deadline(chain, day, minute), warned=warned)
        if forecast.verdict == "at_risk" and not warned:
            found.append((minute, forecast.cause))
        warned = forecast.verdict == "at_risk"
    return found


def speed(deadlines, dags):
    """At the worst moment, when no chain has begun and all of its work is still to be estimated."""
    random, links, states, due = Random(FIRST_SEED), {}, {}, []
    while len(links) < dags:
        chain = Chain(f"chain{len(due)}", random)
        day = chain.day()
        links |= chain.links
        states |= chain.states(day, 0)
        due.append(_deadline(chain, day, 0))
    due, times = due[:deadlines], []
    for _ in range(5):
        began = process_time()
        graph = DependencyGraph(links)
        wanted = graph.with_upstream(deadline.dag_id for deadline in due)
        forecaster = Forecaster(graph, {dag_id: states[dag_id] for dag_id in wanted}, moment(0))
        forecasts = [forecaster.forecast(deadline) for deadline in due]
        times.append(process_time() - began)
        assert all(forecast.expected_at for forecast in forecasts)
    took = sorted(times)[2]
    what = f"processor time to forecast {len(due)} deadlines among {len(links):,} DAGs, without the queries"
    return TableRow(what, duration(took), "under 200 ms", took < 0.2)


def polls(bench):
    """The engine's whole poll on the fleet's database, where each deadline ends a chain of three DAGs."""
    url, dag_ids = bench.fleet_database(TENTH), [dag.dag_id for dag in bench.fleet.dags]
    chains = [dag_ids[3 * number : 3 * number + 3] for number in range(bench.scaled(DEADLINES))]
    for chain in chains:
        for awaited, dag_id in pairwise(chain):
            _add_sensor(url, dag_id, awaited)
    rule = {"name": "deadline", "match": {"dag_id": [chain[-1] for chain in chains]}, "after": "1d"}
    for when in ("dag_late", "dag_at_risk"):
        config = {"rules": [rule | {"when": when}]}
        with closing(Reader(url, bench.fleet.now, json.dumps(config))) as reader:
            first, began = seconds(reader.poll), process_time()
            took, own = median(seconds(reader.poll) for _ in range(POLLS)), (process_time() - began) / POLLS
            forecasts = reader.forecasts().get("deadline", {})
        measured = f"{duration(took)}, with {duration(own)} of CPU time; an engine's first {duration(first)}"
        if when == "dag_late":
            yield TableRow(
                f"a whole poll of {len(chains)} deadlines with `dag_late`, queries included", measured
            )
        else:
            assert len(forecasts) == len(chains), len(forecasts)
            yield TableRow("the same with `dag_at_risk`", measured, "under 200 ms", took < 0.2)


def _add_sensor(url, dag_id, awaited):
    [(form,)] = execute(url, "SELECT data FROM serialized_dag WHERE dag_id = :dag_id", dag_id=dag_id)
    [first] = (each["__var"] for each in form["dag"]["tasks"] if each["__var"]["task_id"] == TASKS[0].task_id)
    first |= {"task_type": "ExternalTaskSensor", "external_dag_id": awaited}
    update = "UPDATE serialized_dag SET data = :form WHERE dag_id = :dag_id"
    execute(url, update, form=json.dumps(form), dag_id=dag_id)


def _deadline(chain, day, minute):
    return RunDeadline(chain.last, "today" if day.made[chain.last] <= minute else "", moment(chain.deadline))
