"""What a run waits for, and whether it will meet its deadline. Each task usually takes ten minutes."""

from dataclasses import replace

import pytest

from airflow_windsock.alerts.dependencies.forecast import Forecaster, RunDeadline
from airflow_windsock.alerts.dependencies.graph import (
    AssetCombination,
    AssetRef,
    DagLinks,
    DependencyGraph,
    SensorLink,
    TriggerLink,
)
from airflow_windsock.alerts.dependencies.state import DagState, RunState, TaskState
from tests.support.timeline import at, minutes

DAY = 24 * 60
ORDERS, RATES = AssetRef("uri", "orders"), AssetRef("uri", "rates")


class Fleet:
    def __init__(self):
        self.links, self.dags, self.aliases = {}, {}, {}

    def dag(self, dag_id, *task_ids, due=None, **links):
        """With its tasks in a row."""
        upstream = {task_id: task_ids[:place][-1:] for place, task_id in enumerate(task_ids)}
        self.links[dag_id] = DagLinks(upstream=upstream, leaves=task_ids[-1:], **links)
        usual = dict.fromkeys(task_ids, minutes(10)) | {"": minutes(10 * len(task_ids))}
        self.dags[dag_id] = DagState(usual=usual, next_due_at=None if due is None else at(due))

    def set(self, dag_id, **values):
        self.dags[dag_id] = replace(self.dags[dag_id], **values)

    def run(self, dag_id, due=0, state="running", ended=None, **tasks):
        """A task has had its given state since the run was due. The others have not started."""
        states = dict.fromkeys(self.links[dag_id].upstream, TaskState())
        states |= {id_: TaskState(it, at(due)) if isinstance(it, str) else it for id_, it in tasks.items()}
        times = {"due_at": at(due), "ended_at": ended and at(ended)}
        run = RunState(dag_id=dag_id, run_id=f"r{due}", state=state, tasks=states, **times)
        self.set(dag_id, runs=[*self.dags[dag_id].runs, run])

    def at(self, minute):
        return Forecaster(DependencyGraph(self.links, self.aliases), self.dags, at(minute))

    def forecast(self, minute, run_id="", by=120, **options):
        return self.at(minute).forecast(RunDeadline("report", run_id, at(by)), **options)


@pytest.fixture
def fleet():
    """A daily `ingest`, whose asset starts `report`."""
    fleet = Fleet()
    fleet.dag("ingest", "pull", "store", due=DAY, outlets={"store": (ORDERS,)})
    fleet.dag("report", "build", "send", assets=ORDERS)
    return fleet


def cause(forecast):
    return forecast.verdict, forecast.cause.dag_id, forecast.cause.task_id, forecast.cause.state


def test_before_its_source_is_due_a_run_is_expected_after_all_the_usual_work(fleet):
    fleet.set("ingest", next_due_at=at(30))
    forecast = fleet.forecast(0)
    assert cause(forecast) == ("on_course", "ingest", None, "not_due")
    assert (forecast.expected_at, forecast.fix_by) == (at(70), None)
    assert [step.asset for step in forecast.chain if step.asset] == ["orders"]


def test_a_failure_upstream_says_by_when_to_fix_it_and_what_it_puts_at_risk(fleet):
    fleet.run("ingest", state="failed", pull="failed", store="upstream_failed")
    forecast = fleet.forecast(5)
    assert cause(forecast) == ("at_risk", "ingest", "pull", "failed")
    assert (forecast.fix_by, forecast.expected_if_fixed_at) == (at(80), at(45))
    assert forecast.expected_at == at(DAY + 40)
    today, tomorrow = RunDeadline("report", "", at(120)), RunDeadline("report", "", at(DAY + 120))
    assert fleet.at(5).put_at_risk([tomorrow, today]) == {("ingest", "r0", "pull"): [today]}


def test_a_failure_is_no_risk_if_the_next_run_makes_up_for_it(fleet):
    fleet.run("ingest", state="failed", pull="failed", store="upstream_failed")
    fleet.set("ingest", next_due_at=at(60))
    assert fleet.forecast(5).verdict == "on_course"
    assert fleet.forecast(5, by=99).verdict == "at_risk"


def test_a_newer_run_can_overtake_one_that_hangs(fleet):
    fleet.run("ingest", due=-300, pull="running")
    fleet.run("ingest", pull="running")
    assert fleet.forecast(5).expected_at == at(40)


def test_a_run_that_timed_out_is_the_cause(fleet):
    fleet.run("ingest", state="failed", pull="skipped", store="skipped")
    assert cause(fleet.forecast(5)) == ("at_risk", "ingest", None, "failed")


@pytest.mark.parametrize(("flag", "state"), [("paused", "paused"), ("broken", "import_error")])
def test_a_dag_that_cannot_run_is_the_cause(fleet, flag, state):
    fleet.set("ingest", **{flag: True})
    forecast = fleet.forecast(0)
    assert cause(forecast) == ("at_risk", "ingest", None, state)
    assert (forecast.expected_at, forecast.fix_by) == (None, at(80))


@pytest.mark.parametrize(("needs", "verdict", "failures"), [("all", "at_risk", 1), ("any", "on_course", 0)])
def test_one_failed_source_stops_only_a_dag_that_needs_all(fleet, needs, verdict, failures):
    fleet.dag("exchange", "fetch", due=30, outlets={"fetch": (RATES,)})
    fleet.dag("report", "send", assets=AssetCombination(needs, (ORDERS, RATES)))
    fleet.run("ingest", pull="failed")
    assert fleet.forecast(5).verdict == verdict
    assert len(fleet.at(5).put_at_risk([RunDeadline("report", "", at(120))])) == failures


def test_each_of_two_failures_puts_the_deadline_at_risk(fleet):
    fleet.dag("exchange", "fetch", due=DAY, outlets={"fetch": (AssetRef("alias", "any_rates"),)})
    fleet.aliases = {"any_rates": [RATES]}
    fleet.dag("report", "send", assets=AssetCombination("all", (ORDERS, RATES)))
    fleet.run("ingest", pull="failed")
    fleet.run("exchange", fetch="failed")
    at_risk = fleet.at(5).put_at_risk([RunDeadline("report", "", at(120))])
    assert {failure.task_id for failure in at_risk} == {"pull", "fetch"}


def test_a_producer_that_is_only_run_by_hand_hides_no_failure(fleet):
    fleet.dag("repair", "store", outlets={"store": (ORDERS,)})
    fleet.run("ingest", pull="failed")
    assert cause(fleet.forecast(5)) == ("at_risk", "ingest", "pull", "failed")


def test_a_task_that_runs_after_a_failure_is_not_stopped_by_it(fleet):
    fleet.dag("report", "build", "send", trigger_rules={"send": "all_done"})
    fleet.run("report", build="failed")
    assert fleet.forecast(5, "r0").expected_at == at(15)


def test_a_slow_task_is_still_the_cause_once_it_has_succeeded(fleet):
    fleet.run("ingest", pull="running")
    assert fleet.forecast(30).verdict == "on_course"
    assert cause(fleet.forecast(80)) == ("at_risk", "ingest", "pull", "slow")

    fleet.set("ingest", runs=[])
    pull, store = (TaskState("success", at(end), took=minutes(took)) for end, took in ((100, 100), (110, 10)))
    fleet.run("ingest", state="success", pull=pull, store=store)
    fleet.run("report", due=110, build="running")
    forecast = fleet.forecast(111, "r110")
    assert cause(forecast) == ("at_risk", "ingest", "pull", "was_slow")
    assert (forecast.cause.took, forecast.fix_by) == (minutes(100), None)


def test_a_warning_neither_begins_nor_ends_close_to_the_deadline(fleet):
    fleet.run("ingest", pull="running")  # `report` is expected at minute 40
    verdicts = [
        [fleet.forecast(0, by=by, warned=was).verdict for was in (False, True)] for by in (25, 39, 41, 60)
    ]
    undecided = ["on_course", "at_risk"]
    assert verdicts == [["at_risk"] * 2, undecided, undecided, ["on_course"] * 2]


def test_with_too_little_history_only_a_failure_is_a_risk(fleet):
    fleet.set("ingest", usual={})
    fleet.run("ingest", pull="running")
    forecast = fleet.forecast(119)
    assert (forecast.verdict, forecast.expected_at) == ("too_little_history", None)

    fleet.set("ingest", runs=[])
    fleet.run("ingest", pull="failed")
    forecast = fleet.forecast(5)
    assert (forecast.verdict, forecast.expected_at, forecast.fix_by) == ("at_risk", None, None)


def test_a_run_takes_as_long_as_usual_whatever_its_tasks_add_up_to(fleet):
    fleet.run("report")
    for run_minutes in (12, 30):
        fleet.set("report", usual=fleet.dags["report"].usual | {"": minutes(run_minutes)})
        assert fleet.forecast(0, "r0").expected_at == at(run_minutes)


def test_a_sensor_waits_for_a_new_run_of_a_dag_that_has_no_timetable(fleet):
    fleet.dag("model", "build", assets=ORDERS)
    fleet.dag("report", "wait", "send", sensors={"wait": SensorLink("model")})
    fleet.run("report", due=-DAY, state="success", ended=40 - DAY)
    fleet.run("model", due=20 - DAY, state="success", build="success")
    fleet.run("report", wait="deferred")
    fleet.run("ingest", pull="failed")
    assert cause(fleet.forecast(5, "r0")) == ("at_risk", "ingest", "pull", "failed")


def test_a_sensor_that_gave_up_leads_on_to_the_failure_that_it_waited_for(fleet):
    fleet.dag("report", "wait", "send", sensors={"wait": SensorLink("ingest", ("store",))})
    fleet.run("ingest", due=-30, pull="failed")
    fleet.run("report", wait="failed")
    assert cause(fleet.forecast(5, "r0")) == ("at_risk", "ingest", "pull", "failed")


def test_a_trigger_that_waits_is_held_up_by_the_run_that_it_started(fleet):
    fleet.dag("child", "work")
    fleet.dag("report", "start", "send", triggers={"start": TriggerLink("child", waits=True)})
    fleet.run("report", start="running")
    fleet.run("child", due=1, work=TaskState("scheduled", at(1), "warehouse"))
    forecast = fleet.forecast(90, "r0")
    assert (*cause(forecast), forecast.cause.pool) == ("at_risk", "child", "work", "pool", "warehouse")


def test_a_run_waits_for_an_earlier_one_while_max_active_runs_leaves_no_room(fleet):
    fleet.dag("report", "build", "send", due=0)
    fleet.run("report", due=-DAY, build="running")
    assert fleet.forecast(5).verdict == "on_course"
    fleet.set("report", max_active_runs=1)
    assert cause(fleet.forecast(5)) == ("at_risk", "report", "build", "slow")


def test_cycles_and_unknown_links_give_no_warning(fleet):
    fleet.dag("ingest", "store", assets=RATES, outlets={"store": (ORDERS,)})
    fleet.dag("report", "send", assets=ORDERS, outlets={"send": (RATES,)})
    assert (fleet.forecast(0).verdict, fleet.forecast(0).expected_at) == ("unknown", None)

    fleet.dag("report", "send", assets=AssetRef("uri", "from_elsewhere"))
    assert cause(fleet.forecast(0)) == ("unknown", "report", None, "unknown")

    fleet.dag("report", "wait", due=0, sensors={"wait": SensorLink("{{ params.dag }}")})
    assert fleet.forecast(0).expected_at == at(10)
    assert fleet.at(0).chain("gone") == ()


def test_a_chain_may_be_longer_than_python_lets_a_function_recurse(fleet):
    fleet.dag("report", *(f"t{number}" for number in range(2000)))
    fleet.run("report", t0="failed")
    assert len(fleet.forecast(0, "r0").chain) == 2000
