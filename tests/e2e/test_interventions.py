"""Whatever people do to a run on a real Airflow, the events are what truly happened.

The scenarios run at the same time. Each is a function named like its run, and a test reads what it left.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from airflow_windsock.host.db.metadata import Metadata
from airflow_windsock.reconciler import past_outcomes
from airflow_windsock.store.events import CODEC
from tests.support.airflow import AIRFLOW_3, DAGS, VERSION
from tests.support.receivers import FakeReceiver
from tests.support.waiting import wait_for

SETTINGS = {
    "windsock.engine": False,  # the tests start and kill it themselves
    "core.executor": "LocalExecutor,unserved:unserved_executor.UnservedExecutor",
    "core.parallelism": 8,
    "core.killed_task_cleanup_time": 5,  # Airflow 3.4 waits this long after each signal
    "scheduler.task_queued_timeout": 30,  # longer than a busy machine takes to start a task
    "api_auth.jwt_leeway": 120,  # on Airflow 3 that timeout is also the life of a queued task's token
    "scheduler.task_queued_timeout_check_interval": 2,
    "scheduler.num_stuck_in_queued_retries": 0,
    "dag_processor.refresh_interval" if AIRFLOW_3 else "scheduler.dag_dir_list_interval": 5,
}
RULES = [
    {"name": "removable", "when": "dag_failed", "match": {"dag_id": ["removable", "breakable"]}},
    {
        "name": "not-by-hand",
        "when": "task_failed",
        "match": {"run_id": ["running_task_marked_failed", "failed_and_cleared"]},
        "exclude": {"cause": "manual"},
        "per": ["run_id"],
    },
    {"name": "outage", "when": "task_failed", "match": {"run_id": "unseen_*"}, "per": ["run_id"]},
]


class ScenarioRun:
    """One run, and the things that a person can do to it."""

    def __init__(self, airflow, run_id):
        self.airflow, self.run_id = airflow, run_id
        self._hanging = airflow.home / f"{run_id}.hanging"

    def start(self, dag_id, *tries, logical_date=None):
        self.key, self._date = (dag_id, self.run_id), logical_date or now()
        conf = {"tries": tries, "hanging": str(self._hanging)}
        self.airflow.trigger(*self.key, conf=conf, logical_date=self._date)

    def hangs(self):
        wait_for(self._hanging.exists, f"the task of {self.run_id} to hang", timeout=120)

    def reaches(self, state, task_id="work"):
        self.airflow.wait_for_task(*self.key, task_id, state)

    def ends(self, state):
        self.airflow.wait_for_run(*self.key, state)

    def clear(self):
        if AIRFLOW_3 or self.airflow.task_state(*self.key, "work") != "running":
            self.airflow.clear(*self.key)
        else:  # Airflow 2's REST API does not save a running task's new state, so it is never run again
            date = self._date.isoformat()
            self.airflow.cli("tasks", "clear", self.key[0], "--yes", "--start-date", date, "--end-date", date)

    def mark_task(self, state):
        self.marked_after = now()
        self.airflow.mark_task(*self.key, "work", state)

    def mark(self, state):
        self.marked_after = now()
        self.airflow.mark_run(*self.key, state)

    def events(self):
        return [event for event in stored_events(self.airflow) if event.run_id == self.run_id]

    def story(self, task_id="work"):
        """The attempts and states of one task, or with None of the run itself."""
        return [(event.attempt, event.state) for event in self.events() if event.task_id == task_id]

    def the(self, state, task_id="work"):
        [event] = [event for event in self.events() if (event.task_id, event.state) == (task_id, state)]
        return event


def now():
    return datetime.now(timezone.utc)


def stored_events(airflow):
    return [CODEC.load(row.body) for row in airflow.store_sql("SELECT body FROM windsock_events ORDER BY id")]


def history(airflow):
    with closing(Metadata(airflow.database_url)) as metadata:
        batches = past_outcomes.batches(metadata, now() - timedelta(hours=1), now())
        return [event for batch in batches for event in batch]


def play(airflow, scenarios, prefix=""):
    runs = {scenario.__name__: ScenarioRun(airflow, prefix + scenario.__name__) for scenario in scenarios}
    with ThreadPoolExecutor(len(scenarios)) as pool:
        list(pool.map(lambda scenario: scenario(runs[scenario.__name__]), scenarios))
    return runs


def catch_up(airflow):
    """Wait until the engine has stored an event for each run that has ended, and so those of its tasks."""

    def missing():
        query = "SELECT id, run_id, state, clear_number FROM dag_run WHERE state IN ('success', 'failed')"
        ended = {(str(run.id), run.run_id, run.state, run.clear_number + 1) for run in airflow.sql(query)}
        events = (event for event in stored_events(airflow) if event.kind == "dag")
        return ended - {(e.run_key.partition("@")[0], e.run_id, e.state, e.attempt) for e in events}

    wait_for(lambda: not missing(), "the engine to catch up", timeout=60, interval=0.5)


def alerts(airflow, rule):
    rows = airflow.store_sql("SELECT labels, reason FROM windsock_alerts WHERE rule = :rule", rule=rule)
    return {row.labels.split('"')[3]: row.reason for row in rows}


def cleared_while_running(run):
    run.start("shell")
    run.hangs()
    run.clear()
    run.ends("success")


def cleared_with_retries_left(run):
    run.start("retrying", "hangs", "succeeds")
    run.hangs()
    run.clear()
    run.ends("success")


def failed_and_cleared(run):
    run.start("plain", "raises", "succeeds")
    run.ends("failed")
    run.clear()
    run.ends("success")


def gave_up_and_cleared(run):
    run.start("retrying", "gives up", "succeeds")
    run.ends("failed")
    run.clear()
    run.ends("success")


def retried(run):
    run.start("retrying", "raises", "succeeds")
    run.ends("success")


def running_task_marked_failed(run):
    run.start("chain", "hangs")
    run.hangs()
    run.mark_task("failed")
    run.reaches("upstream_failed", "publish")
    run.ends(None)


def waiting_retry_marked_failed(run):
    run.start("patient", "raises")
    run.reaches("up_for_retry")
    run.mark_task("failed")
    run.ends("failed")


def failed_task_marked_success(run):
    run.start("plain", "raises")
    run.ends("failed")
    run.mark_task("success")


def running_run_marked_failed(run):
    run.start("plain", "hangs")
    run.hangs()
    run.mark("failed")


def failed_run_marked_success(run):
    run.start("plain", "raises")
    run.ends("failed")
    wait_for(lambda: run.story(None), "the run's failure to be stored")
    run.mark("success")


def timed_out(run):
    run.start("timing_out", "hangs")
    run.ends("failed")


def stuck_in_queued(run):
    run.start("unserved")
    run.ends("failed")


def failed_fast(run):
    run.start("failing_fast", "hangs")
    run.ends("failed")


def deleted_and_made_again(run):
    date = now()
    for times in (1, 2):
        run.start("plain", "raises", logical_date=date)
        run.ends("failed")
        wait_for(lambda n=times: len(run.story(None)) == n, "the run's failure to be stored")
        if times == 1:
            run.airflow.delete_run(*run.key)


def fails(run):
    run.start("plain", "raises")
    run.ends("failed")


MARKED_TRY = 2 if VERSION >= (3, 4) else 1  # from 3.4 on, the try that a retry waits for already exists
# Those that leave all that they did in Airflow's tables, and their task's story.
STORIES = {
    cleared_while_running: [(2, "success")],
    cleared_with_retries_left: [(2, "success")],
    failed_and_cleared: [(1, "failed"), (2, "success")],
    gave_up_and_cleared: [(1, "failed"), (2, "success")],
    retried: [(1, "retry"), (2, "success")],
    running_task_marked_failed: [(1, "failed")],
    waiting_retry_marked_failed: [(1, "retry"), (MARKED_TRY, "failed")],
    failed_task_marked_success: [(1, "failed"), (1, "success")],
    running_run_marked_failed: [(1, "failed")],
    stuck_in_queued: [(1, "failed")],
    failed_fast: [(1, "failed")],
}
UNSEEN = [cleared_while_running, failed_and_cleared, failed_task_marked_success, fails]


@pytest.fixture(scope="module")
def team():
    with FakeReceiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def airflow(make_airflow, team, pytestconfig):
    if not AIRFLOW_3 and pytestconfig.getoption("--database") == "sqlite":
        pytest.skip("on SQLite, Airflow 2 schedules nothing while a task runs")
    config = {"receivers": {"team": team.config}, "rules": [rule | {"notify": "team"} for rule in RULES]}
    with make_airflow(dags=["interventions.py", "removable.py"], config=config, settings=SETTINGS) as airflow:
        shutil.copy(DAGS / "removable.py", airflow.home / "dags" / "breakable.py")
        shutil.copy(DAGS / "unserved_executor.py", airflow.home / "config")
        airflow.start("api-server", "scheduler", "dag-processor", "windsock")
        wait_for(lambda: airflow.windsock("status").returncode == 0, "the engine to start", timeout=60)
        ScenarioRun(airflow, "first").start("plain", "raises")
        yield airflow


@pytest.fixture(scope="module")
def runs(airflow):
    runs = play(airflow, [*STORIES, failed_run_marked_success, timed_out, deleted_and_made_again])
    catch_up(airflow)
    wait_for(lambda: len(runs["failed_task_marked_success"].story()) == 2, "the last mark to be stored")
    return runs


@pytest.mark.parametrize("scenario", STORIES, ids=lambda scenario: scenario.__name__)
def test_a_task_has_exactly_the_events_that_happened(runs, scenario):
    assert runs[scenario.__name__].story() == STORIES[scenario]


def test_history_shows_the_same_as_the_live_engine(airflow, runs):
    def time(event):
        # Airflow 2 rewrites the end of a task that fail-fast stopped, when its process ends at last.
        return event.at if AIRFLOW_3 or event.run_id != "failed_fast" else None

    def notified(events):
        return {
            (event.identity, time(event), event.marked_by)
            for event in events
            if event.task_id == "work" and event.run_id in {scenario.__name__ for scenario in STORIES}
        }

    assert notified(history(airflow)) == notified(stored_events(airflow))


def test_a_failure_that_was_cleared_keeps_its_error_and_labels(airflow, runs):
    failure = runs["failed_and_cleared"].the("failed")
    assert (failure.error, failure.cause) == ("KeyError: 'try 1'", "exception")
    assert runs["failed_and_cleared"].story(None) == [(1, "failed"), (2, "success")]
    assert (failure.owners, failure.tags, failure.run_type) == (("data",), ("prod",), "manual")
    assert (failure.pool, failure.queue, failure.operator) == ("default_pool", "default", "PythonOperator")
    assert failure.duration > 0
    assert failure.context.max_attempts == 1
    assert failure.context.url.startswith(f"{airflow.url}/dags/plain/")


@pytest.mark.parametrize(
    "name", ["running_task_marked_failed", "waiting_retry_marked_failed", "running_run_marked_failed"]
)
def test_a_task_marked_failed_says_who_did_it_and_when(runs, name):
    failure = runs[name].the("failed")
    assert (failure.error, failure.cause, failure.marked_by) == ("marked failed by admin", "manual", "admin")
    assert failure.at >= runs[name].marked_after


def test_a_mark_of_success_has_its_own_time_and_leaves_the_failure_as_it_was(runs):
    run = runs["failed_task_marked_success"]
    assert run.the("failed").at < run.marked_after <= run.the("success").at
    assert run.the("failed", None).context.failed_tasks == ("work",)
    assert (run.the("failed").marked_by, run.the("success").marked_by) == (None, "admin")


def test_a_marked_run_says_who_did_it(runs):
    failure = runs["running_run_marked_failed"].the("failed", None)
    assert (failure.error_type, failure.cause, failure.marked_by) == ("MarkedFailed", "manual", "admin")

    run = runs["failed_run_marked_success"]
    assert run.story(None) == [(1, "failed"), (1, "success")]
    assert run.the("success", None).marked_by == "admin"
    assert run.the("success", None).at >= run.marked_after


def test_a_rule_can_exclude_marks(airflow, runs):
    assert list(alerts(airflow, "not-by-hand")) == ["failed_and_cleared"]


def test_a_failure_blocks_only_the_tasks_whose_trigger_rule_it_breaks(runs):
    assert runs["running_task_marked_failed"].the("failed").context.blocked == ("transform", "publish")


def test_a_failed_run_has_the_error_of_its_failed_task(runs):
    failure = runs["failed_run_marked_success"].the("failed", None)
    assert (failure.error_type, failure.error) == ("TaskFailed", "KeyError: 'try 1'")
    assert failure.context.failed_tasks == ("work",)


def test_a_run_timeout_names_the_tasks_that_it_cut_off(runs):
    failure = runs["timed_out"].the("failed", None)
    assert (failure.error, failure.error_type, failure.cause) == ("run timed out", "RunTimeout", "timeout")
    assert (failure.context.cut_off, failure.context.failed_tasks) == (("work",), ())
    assert [state for _, state in runs["timed_out"].story()] == ["skipped"]


def test_a_task_stuck_in_queued_never_started(runs):
    failure = runs["stuck_in_queued"].the("failed")
    expected = "never started: stuck in queued" if VERSION >= (2, 11) else "never started"
    assert failure.error.startswith(expected)
    assert (failure.cause, failure.duration) == ("never_started", None)


def test_fail_fast_blames_the_task_that_failed_and_not_the_one_it_stopped(runs):
    run = runs["failed_fast"]
    assert run.the("failed").error_type == "FailFast"
    assert run.the("failed", "culprit").error == run.the("failed", None).error == "KeyError: 'culprit'"
    assert run.the("failed", None).context.failed_tasks == ("culprit", "work")


def test_a_run_deleted_and_made_again_fails_again(runs):
    first, second = [event for event in runs["deleted_and_made_again"].events() if event.kind == "task"]
    assert first.run_key != second.run_key
    assert first.error == second.error == "KeyError: 'try 1'"


def test_removing_a_dag_closes_its_alert_and_breaking_its_file_does_not(airflow):
    for dag_id in ("removable", "breakable"):
        run_id = airflow.trigger(dag_id)
        airflow.wait_for_run(dag_id, run_id, "success")
        airflow.mark_run(dag_id, run_id, "failed")
    wait_for(lambda: len(alerts(airflow, "removable")) == 2, "both alerts to open")

    (airflow.home / "dags" / "breakable.py").write_text("from airflow import DAG\nraise ImportError")
    wait_for(lambda: airflow.sql("SELECT id FROM import_error"), "the import error", timeout=90)
    (airflow.home / "dags" / "removable.py").unlink()
    wait_for(lambda: alerts(airflow, "removable")["removable"], "the alert to close", timeout=120)

    assert alerts(airflow, "removable") == {"removable": "dag_removed", "breakable": None}
    assert airflow.metrics().samples("windsock_task_outcomes_total", dag_id="breakable")


def test_what_happened_while_the_engine_was_down_is_notified_when_it_returns(airflow):
    airflow.kill("windsock")
    try:
        runs = play(airflow, UNSEEN, prefix="unseen_")
        assert not any(run.events() for run in runs.values())
    finally:
        airflow.start("windsock")
    catch_up(airflow)
    for scenario in UNSEEN:
        assert runs[scenario.__name__].story() == STORIES.get(scenario, [(1, "failed")])
    assert runs["fails"].the("failed").error == "KeyError: 'try 1'"
    expected = {"unseen_failed_and_cleared", "unseen_failed_task_marked_success", "unseen_fails"}
    wait_for(lambda: set(alerts(airflow, "outage")) == expected, "an alert for each failure")


def test_db_migrate_and_clean_repeat_nothing_and_stop_nothing(airflow):
    catch_up(airflow)
    before = stored_events(airflow)
    airflow.cli("db", "migrate")
    tables = "log,task_instance,task_instance_history,dag_run"
    cutoff = now().isoformat()
    airflow.cli("db", "clean", "--yes", "--skip-archive", "-t", tables, "--clean-before-timestamp", cutoff)
    assert not airflow.sql("SELECT id FROM log WHERE event = 'failed'")

    run = play(airflow, [fails], prefix="cleaned_")["fails"]
    catch_up(airflow)
    assert run.story() == [(1, "failed")]
    assert stored_events(airflow) == before + run.events()


def test_after_db_reset_a_run_with_the_same_ids_is_new(airflow):
    catch_up(airflow)
    airflow.kill(*(name for name in list(airflow.components) if name != "windsock"))
    airflow.cli("db", "reset", "--yes")
    airflow.cli("dags", "reserialize")
    airflow.cli("dags", "trigger", "plain", "--run-id", "first")
    airflow.sql("UPDATE dag_run SET state = 'failed', end_date = updated_at")

    run = ScenarioRun(airflow, "first")
    wait_for(lambda: len(run.story(None)) == 2, "the new run's failure to be stored", timeout=60)
    assert run.story(None) == [(1, "failed"), (1, "failed")]
    assert [event.run_key.partition("@")[0] for event in run.events() if event.kind == "dag"] == ["1", "1"]
