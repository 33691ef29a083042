"""The promise, on a real Airflow: every kind of failure is notified once, and nothing else is notified."""

import re
import shutil
import time
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from airflow_windsock.store.tables import schema
from tests.support.airflow import AIRFLOW_3, CURRENT_TRY, DAGS, MAP_INDEX, Airflow
from tests.support.processes import program, run
from tests.support.receivers import FakeReceiver
from tests.support.waiting import wait_for

# Each DAG that fails, the slowest to do so first, and the error that a listener or the log gives.
FAILURES = {
    "lost_worker": None,
    "trigger_failed": None,
    "retries_spent": "ConnectionError: the warehouse refused",
    "exception": "KeyError: 'customer_id'",
    "fail_exception": "AirflowFailException: no use in trying again",
    "execution_timeout": "AirflowTaskTimeout",
    "sensor_timeout": "AirflowSensorTimeout",
    "template_error": "'no_such_variable' is undefined",
    "sigkill": None,
    "os_exit": "exited with code 3",
    "abort": None,
    "huge_error": "ValueError: <!channel> could not log in",
    "ten_map_indexes": "is broken",
}
NO_FAILURES = ["success", "retry_then_success", "skip", "soft_fail"]
PASSWORD = "fake-pass-4711"
OUTCOMES = "windsock_task_outcomes_total"
FAILED_TASKS = f"SELECT dag_id, task_id FROM task_instance WHERE state = 'failed' AND {CURRENT_TRY}"

RULES = [
    {
        "name": "task-failures",
        "when": "task_failed",
        "match": {"dag_id": [*FAILURES, *NO_FAILURES]},
        "notify": "team",
    },
    {
        "name": "other-failures",
        "when": "task_failed",
        "match": {"dag_id": ["geo_lookup", "crm_sync*", "refused_key"]},
        "notify": "others",
    },
    {"name": "tries", "when": "task_try_failed", "match": {"dag_id": "geo_lookup"}, "threshold": 5},
    {
        "name": "many-items",
        "when": "task_failed",
        "match": {"dag_id": "feed_pull"},
        "per": ["dag_id", "run_id"],
        "threshold": 11,
        "notify": "others",
    },
    {
        "name": "lost-twice",
        "when": "task_failed",
        "match": {"dag_id": "lost_worker"},
        "threshold": 2,
        "within": "10m",
        "notify": "others",
    },
]
LOSE_WORKERS_SOON = (
    {
        "scheduler.task_instance_heartbeat_timeout": 15,
        "scheduler.task_instance_heartbeat_timeout_detection_interval": 2,
    }
    if AIRFLOW_3
    else {"scheduler.scheduler_zombie_task_threshold": 15, "scheduler.zombie_detection_interval": 2}
)


@dataclass
class FailureDeployment:
    """An Airflow with Windsock, and two receivers: `team` hears of FAILURES, `others` of the rest."""

    airflow: Airflow
    team: FakeReceiver
    others: FakeReceiver

    def config(self, *more_rules, **keys):
        receivers = {"team": self.team.config, "others": self.others.config}
        return {"receivers": receivers, "rules": [*RULES, *more_rules], **keys}

    def finish(self, dag_id, **options):
        run_id = self.airflow.trigger(dag_id, **options)
        self.airflow.wait_for_run(dag_id, run_id)
        return run_id

    def wait_until_all_is_sent(self):
        """After this, a message that has not come about the runs that have ended is not on its way."""
        ended = "SELECT count(*) AS runs FROM dag_run WHERE state IN ('success', 'failed')"
        pending = "SELECT id FROM windsock_outbox WHERE status = 'pending'"

        def is_all_sent():
            metrics = self.airflow.metrics()
            counted = metrics.total("windsock_dag_run_outcomes_total") >= self.airflow.sql(ended)[0].runs
            return counted and not self.airflow.store_sql(pending)

        wait_for(is_all_sent, "Windsock to count every run and empty its outbox", interval=0.5)


@contextmanager
def running_site(make_airflow, dags, settings):
    env = {"AIRFLOW_CONN_CRM": f"generic://robot:{PASSWORD}@crm.invalid", "CRM_LOGIN": "fake/login+4711="}
    with (
        FakeReceiver() as team,
        FakeReceiver(bot=True) as others,
        make_airflow(dags=dags, settings=LOSE_WORKERS_SOON | settings, env=env) as airflow,
    ):
        site = FailureDeployment(airflow, team, others)
        airflow.write_config(site.config())
        shutil.copy(DAGS / "failing_trigger.py", airflow.home / "config")
        airflow.start()
        yield site


class EveryFailureOnce:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def delays(cls, site):
        """Runs all the DAGs. Returns each failure's seconds from Airflow's record to its message."""
        for dag_id in [*FAILURES, *NO_FAILURES]:
            site.airflow.trigger(dag_id)
        failed_at, notified_at = {}, {}

        def all_have_ended():
            ended = not site.airflow.sql("SELECT id FROM dag_run WHERE state IN ('queued', 'running')")
            now = time.monotonic()
            for row in site.airflow.sql(FAILED_TASKS):
                failed_at.setdefault(row.dag_id, now)
            for dag_id in failed_at:
                if all(site.team.counts(dag_id)):
                    notified_at.setdefault(dag_id, now)
            awaited = [
                dag_id for dag_id, at in failed_at.items() if dag_id not in notified_at and now < at + 30
            ]
            return ended and not awaited

        wait_for(all_have_ended, "every run to end", timeout=300, interval=0.5)
        site.wait_until_all_is_sent()
        return {dag_id: at - failed_at[dag_id] for dag_id, at in notified_at.items()}

    @pytest.mark.parametrize("dag_id", FAILURES)
    def test_a_failure_gives_exactly_one_message_within_30_seconds(self, site, delays, dag_id):
        assert site.team.counts(dag_id) == (1, 1)
        assert delays[dag_id] <= 30

    @pytest.mark.parametrize("dag_id", NO_FAILURES)
    def test_what_is_no_failure_gives_no_message(self, site, dag_id):
        [ended] = site.airflow.sql("SELECT state FROM dag_run WHERE dag_id = :dag_id", dag_id=dag_id)
        assert ended.state == "success"
        assert site.team.counts(dag_id) == (0, 0)

    def test_nothing_else_is_sent_and_nothing_is_refused(self, site):
        assert len(site.team.slack.posts) == len(site.team.smtp.mails) == len(FAILURES)
        assert site.team.slack.refusals == []

    def test_the_failure_counter_equals_airflows_own_count(self, site):
        failed = [tuple(row) for row in site.airflow.sql(FAILED_TASKS)]
        counted = {
            (sample.labels["dag_id"], sample.labels["task_id"]): sample.value
            for sample in site.airflow.metrics().samples(OUTCOMES, state="failed")
            if sample.value
        }
        assert counted == {task: failed.count(task) for task in failed}

    @pytest.mark.parametrize("task", ["sigkill.load", "os_exit.work", "abort.work"])
    def test_a_task_that_died_is_named_and_no_cause_is_made_up(self, site, task):
        for message in site.team.wait_until_notified(task.partition(".")[0]):
            assert task in message.text
            assert "no exception was captured" in message.text
            assert "heartbeat" not in message.text.lower()

    def test_a_lost_worker_counts_once_however_often_airflow_reports_it(self, site):
        assert site.airflow.metrics().total(OUTCOMES, dag_id="lost_worker", state="failed") == 1
        assert site.others.counts("lost_worker") == (0, 0)

    def test_a_lost_worker_is_called_so_where_airflow_timed_its_heartbeat_out(self, site):
        query = "SELECT id FROM log WHERE dag_id = 'lost_worker' AND event = 'heartbeat timeout'"
        timed_out = bool(site.airflow.sql(query))
        # With SequentialExecutor the scheduler may see the process end before the heartbeat is missed.
        assert timed_out or site.airflow.settings["core.executor"] == "SequentialExecutor"
        for message in site.team.wait_until_notified("lost_worker"):
            assert ("Heartbeat lost" in message.text) == timed_out

    @pytest.mark.parametrize(("dag_id", "error"), [item for item in FAILURES.items() if item[1]])
    def test_a_message_carries_the_error(self, site, dag_id, error):
        post, mail = site.team.wait_until_notified(dag_id)
        assert error in post.text
        assert error in mail.text

    def test_a_key_is_masked_where_a_library_has_encoded_it_and_where_airflow_does_not_know_it(self, site):
        site.airflow.cli("variables", "set", "crm_api_key", "fake/key+4711=")
        site.finish("refused_key")
        for message in site.others.wait_until_notified("refused_key"):
            assert "Unauthorized for url: https://crm.invalid/v1?user=***&api_key=***&page=2" in message.text
        rows = [row for table in schema.tables for row in site.airflow.store_sql(f"SELECT * FROM {table}")]
        assert "%2B4711" not in " ".join(str(value) for row in rows for value in row)

    def test_a_huge_error_is_shortened_masked_and_pings_nobody(self, site):
        post, mail = site.team.wait_until_notified("huge_error")
        assert post.mentions == []
        for message in (post, mail):
            assert "log in with ***" in message.text
            assert "…" in message.text
            assert len(message.text) < 10_000
            assert "huge_error.work" in message.text
            assert links_to_log(message, site, "huge_error", "work")

    def test_a_signal_is_named_only_where_the_log_shows_one(self, site):
        expected = {"sigkill": {"SIGKILL"}, "abort": {"SIGABRT"}, "os_exit": set(), "lost_worker": set()}
        for dag_id, signals in expected.items():
            for message in site.team.wait_until_notified(dag_id):
                assert set(re.findall(r"SIG[A-Z]+", message.text)) == signals

    def test_a_failed_trigger_is_notified_for_the_try_that_airflow_stored_as_failed(self, site):
        query = f"SELECT try_number FROM task_instance WHERE dag_id = 'trigger_failed' AND {CURRENT_TRY}"
        [stored] = site.airflow.sql(query)
        _, mail = site.team.wait_until_notified("trigger_failed")
        assert f"Try: {stored.try_number} of 3\n" in mail.text.replace("\r", "")

    def test_blocked_tasks_are_listed_and_are_no_failures(self, site):
        for message in site.team.wait_until_notified("exception"):
            assert "exception.extract" in message.text
            assert "2 tasks: " in message.text
            assert "transform" in message.text
            assert "publish" in message.text
            assert links_to_log(message, site, "exception", "extract")
        assert site.airflow.metrics().total(OUTCOMES, dag_id="exception", state="failed") == 1


def links_to_log(message, site, dag_id, task_id):
    dag = f"{re.escape(site.airflow.url)}/dags/{dag_id}"
    if AIRFLOW_3:
        return re.search(rf"{dag}/runs/run_\d+/tasks/{task_id}\?try_number=1", message.text)
    return re.search(rf"{dag}/grid\?dag_run_id=run_\d+\S*&task_id={task_id}&tab=logs", message.text)


class TestWithListeners(EveryFailureOnce):
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, make_airflow):
        with running_site(make_airflow, ["failures.py"], {}) as site:
            yield site

    def test_promtool_accepts_the_scrape(self, site):
        run([program("promtool"), "check", "metrics"], input=site.airflow.metrics().text)

    def test_only_spent_retries_are_notified_though_every_try_is_counted(self, site):
        site.finish("geo_lookup", conf={"failing_tries": 2})
        site.wait_until_all_is_sent()
        assert site.others.counts("geo_lookup") == (0, 0)

        second = site.finish("geo_lookup", conf={"failing_tries": 3})
        site.wait_until_all_is_sent()
        assert site.others.counts("geo_lookup") == (1, 1)
        assert second in site.others.posts("geo_lookup")[0].text
        metrics = site.airflow.metrics()
        assert metrics.total(OUTCOMES, dag_id="geo_lookup", state="retry") == 4
        assert metrics.total(OUTCOMES, dag_id="geo_lookup", state="failed") == 1
        [alert] = site.airflow.store_sql("SELECT event_count FROM windsock_alerts WHERE rule = 'tries'")
        assert alert.event_count == 5

    def test_a_threshold_of_failed_items_in_a_run(self, site):
        def finish_with(failing):
            # Running the items that succeed would take minutes, so they are set to success beforehand.
            site.airflow.pause("feed_pull")
            run_id = site.airflow.trigger("feed_pull")
            site.airflow.sql(
                "UPDATE task_instance SET state = 'success'"
                f" WHERE run_id = :run_id AND {MAP_INDEX} >= :failing",
                run_id=run_id,
                failing=failing,
            )
            site.airflow.pause("feed_pull", False)
            site.airflow.wait_for_run("feed_pull", run_id, "failed", timeout=300)
            site.wait_until_all_is_sent()

        finish_with(failing=4)
        assert site.others.counts("feed_pull") == (0, 0)

        finish_with(failing=60)
        [post] = site.others.posts("feed_pull")
        wait_for(lambda: "60 failures in all" in post.text, "the post to count 60 failures", timeout=90)
        assert site.others.counts("feed_pull") == (1, 1)
        assert "Map indexes" in post.text
        assert "more failure" in post.text

    def test_a_password_is_masked_everywhere(self, site):
        site.finish("crm_sync")
        for message in site.others.wait_until_notified("crm_sync"):
            assert "PermissionError: the CRM refused ***" in message.text
        rows = [row for table in schema.tables for row in site.airflow.store_sql(f"SELECT * FROM {table}")]
        stored = " ".join(str(value) for row in rows for value in row)
        assert "the CRM refused ***" in stored
        assert PASSWORD not in stored
        for receiver in (site.team, site.others):
            assert not any(PASSWORD.encode() in request.body for request in receiver.slack.requests)
            assert not any(PASSWORD in mail.text + mail.html + mail.subject for mail in receiver.smtp.mails)

    def test_an_edit_switches_error_text_off_and_a_broken_edit_changes_nothing(self, site):
        added = {"name": "added", "when": "dag_failed", "match": {"dag_id": "none"}, "notify": "others"}
        site.airflow.write_config(site.config(added, error_text=False))
        wait_for(lambda: site.airflow.status()["rules"] == len(RULES) + 1, "the edit to be picked up")

        site.airflow.write_config("rules: [")
        problem = wait_for(lambda: site.airflow.status()["config_problem"], "the broken edit to be reported")
        assert "windsock.yaml:1" in problem

        site.finish("crm_sync_again")
        for message in site.others.wait_until_notified("crm_sync_again"):
            assert "PermissionError" in message.text
            assert "CRM refused" not in message.text


class TestWithoutListeners(EveryFailureOnce):
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, make_airflow):
        dags = ["failures.py", "ends_from_trigger.py"]
        with running_site(make_airflow, dags, {"windsock.listeners": False}) as site:
            yield site

    def test_a_dag_that_ends_from_its_trigger_imports_and_runs(self, site):
        run_id = site.finish("ends_from_trigger")
        assert site.airflow.run_state("ends_from_trigger", run_id) == "success"
