"""A seeded fleet of chains of DAGs, and one simulated day of each, with or without planted trouble.

Times are minutes after midnight. The simulation shares no code with the forecast.
"""

from datetime import datetime, timedelta, timezone
from math import inf
from statistics import median
from typing import NamedTuple

from airflow_windsock.alerts.dependencies.graph import (
    AssetCombination,
    AssetRef,
    DagLinks,
    SensorLink,
    TriggerLink,
)
from airflow_windsock.alerts.dependencies.state import DagState, RunState, TaskState

MIDNIGHT = datetime(2026, 3, 2, tzinfo=timezone.utc)
DAY = 24 * 60
HISTORY = 20  # days, as for the medians of the conditions


def moment(minute):
    return MIDNIGHT + timedelta(minutes=minute)


class Trouble(NamedTuple):
    task: tuple[str, str]
    factor: float  # of its duration
    repair: float | None = None  # for a failure, the time until someone clears the task


class Try(NamedTuple):
    ready: float
    start: float
    end: float
    failed: tuple[float, float] = (inf, inf)  # from when until when


class Day(NamedTuple):
    made: dict[str, float]  # when each DAG's run was
    tasks: dict[tuple[str, str], Try]
    ended: dict[str, float]


class Chain:
    """Two to five DAGs of three to eight tasks. The last has a deadline that healthy days nearly all meet."""

    def __init__(self, name, random):
        self.random = random
        self.links, self.due, self.feeders, self.spread = {}, {}, {}, {}
        first = self._add(f"{name}_0", due=random.uniform(60, 240))
        last = first
        for hop in range(1, random.randint(2, 4)):
            kind = random.choice(("asset", "asset", "sensor", "trigger"))
            feeders = [last]
            if hop == 1 and kind == "asset" and random.random() < 0.5:
                feeders.append(self._add(f"{name}_side", due=random.uniform(60, 240)))
            due = self.due[first] + random.uniform(0, 30) if kind == "sensor" else None
            last = self._add(f"{name}_{hop}", due, kind, feeders)
        self.last = last
        history = [self.day() for _ in range(HISTORY)]
        self._yesterday = history[-1]
        self.usual = {dag_id: self._medians(dag_id, history) for dag_id in self.links}
        # As a team would set it: past the second-worst of those days, by 10 to 50% of the chain's length.
        finishes = sorted(day.ended[last] for day in history)
        self.start = min(self.due.values())
        self.deadline = finishes[-2] + (median(finishes) - self.start) * random.uniform(0.1, 0.5)

    def _add(self, dag_id, due, kind=None, feeders=()):
        random, ids = self.random, [f"t{number}" for number in range(self.random.randint(3, 8))]
        upstream = {ids[0]: ()} | {id_: (random.choice(ids[:n][-2:]),) for n, id_ in enumerate(ids[:-1]) if n}
        parents = {parent for each in upstream.values() for parent in each}
        upstream[ids[-1]] = tuple(id_ for id_ in upstream if id_ not in parents)
        for task_id in ids:  # the median, and the sigma of a log-normal distribution
            self.spread[dag_id, task_id] = (random.lognormvariate(2, 0.8), random.uniform(0.1, 0.4))
        links = {"outlets": {ids[-1]: (AssetRef("uri", dag_id),)}, "triggers": {}}
        if kind == "asset":
            links["assets"] = AssetCombination("all", tuple(AssetRef("uri", feeder) for feeder in feeders))
        elif kind == "sensor":
            links["sensors"] = {ids[0]: SensorLink(feeders[0])}
        elif kind == "trigger":
            feeder = self.links[feeders[0]]
            feeder.triggers[feeder.leaves[0]] = TriggerLink(dag_id)
        self.links[dag_id] = DagLinks(upstream=upstream, leaves=(ids[-1],), **links)
        self.feeders[dag_id] = feeders
        if due is not None:
            self.due[dag_id] = due
        return dag_id

    def _medians(self, dag_id, history):
        usual = {"": median(day.ended[dag_id] - day.made[dag_id] for day in history)}
        for task_id in self.links[dag_id].upstream:
            tries = (day.tasks[dag_id, task_id] for day in history)
            usual[task_id] = median(each.end - each.start for each in tries)
        return {key: timedelta(minutes=each) for key, each in usual.items()}

    def trouble(self):
        """A failure that is repaired after half an hour to six hours, or a slowdown by 3 to 15 times."""
        random = self.random
        task = random.choice([key for key in self.spread if key[1] not in self.links[key[0]].sensors])
        if random.random() < 0.5:
            return Trouble(task, random.uniform(0.1, 1), repair=random.uniform(30, 360))
        return Trouble(task, random.uniform(3, 15))

    def day(self, trouble=None):
        day, random = Day({}, {}, {}), self.random
        for dag_id, links in self.links.items():
            fed = max((day.ended[feeder] for feeder in self.feeders[dag_id]), default=0)
            made = day.made[dag_id] = self.due.get(dag_id, fed)
            for task_id, parents in links.upstream.items():
                ready = max((day.tasks[dag_id, parent].end for parent in parents), default=made)
                start = ready + random.expovariate(3)  # the scheduler takes 20 s on average
                typical, sigma = self.spread[dag_id, task_id]
                # One try in fifty takes twice as long, on healthy days too.
                length = typical * random.lognormvariate(0, sigma) * (2 if random.random() < 0.02 else 1)
                if task_id in links.sensors:
                    found = Try(ready, start, max(start, fed) + random.random())
                elif not trouble or trouble.task != (dag_id, task_id):
                    found = Try(ready, start, start + length)
                elif trouble.repair is None:
                    found = Try(ready, start, start + length * trouble.factor)
                else:
                    failed = start + length * trouble.factor
                    cleared = failed + trouble.repair
                    found = Try(ready, start, cleared + length, (failed, cleared))
                day.tasks[dag_id, task_id] = found
            day.ended[dag_id] = day.tasks[dag_id, links.leaves[0]].end
        return day

    def states(self, day, minute):
        """What Airflow's tables would show of each DAG at that minute."""
        return {dag_id: self._state(dag_id, day, minute) for dag_id in self.links}

    def _state(self, dag_id, day, minute):
        made, due = day.made[dag_id], self.due.get(dag_id)
        before = self._yesterday
        times = {"due_at": moment(before.made[dag_id] - DAY), "ended_at": moment(before.ended[dag_id] - DAY)}
        runs = [RunState(dag_id=dag_id, run_id="yesterday", state="success", **times)]
        if made <= minute:
            tasks = {id_: _task(day.tasks[dag_id, id_], minute) for id_ in self.links[dag_id].upstream}
            state = "success" if day.ended[dag_id] <= minute else "running"
            runs.append(
                RunState(dag_id=dag_id, run_id="today", state=state, due_at=moment(made), tasks=tasks)
            )
        updated = [feeder for feeder in self.feeders[dag_id] if day.ended[feeder] <= minute < made]
        return DagState(
            runs=runs,
            next_due_at=due and moment(due + DAY * (made <= minute)),
            updated_assets={AssetRef("uri", feeder) for feeder in updated},
            usual=self.usual[dag_id],
        )


def _task(try_, minute):
    failed, cleared = try_.failed
    if try_.end <= minute:
        took = try_.end - (cleared if cleared < inf else try_.start)
        return TaskState("success", moment(try_.end), took=timedelta(minutes=took))
    changes = (
        (cleared, "running"),
        (failed, "failed"),
        (try_.start, "running"),
        (try_.ready, "queued"),
    )
    return next((TaskState(state, moment(at)) for at, state in changes if at <= minute), TaskState())
