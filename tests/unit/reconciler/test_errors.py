"""A failure's way to its error, fingerprint and background. Real logs are read end to end."""

import sys
from concurrent.futures import Future
from dataclasses import replace

import pytest
import sqlalchemy as sa

from airflow_windsock.host.db import tables
from airflow_windsock.host.log_parsing import Exited, Raised, of_records, of_text
from airflow_windsock.ingest.redaction import redacted
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.model.fingerprints import fingerprint
from airflow_windsock.reconciler.task_logs.client import Logs
from airflow_windsock.reconciler.try_outcomes import FailureReason
from tests.support.reconciler_rig import HOUR, ReconcilerRig, at

KILLED = FailureReason("killed by SIGKILL", "Killed", "killed")
SEEN = Snapshot(kind="task", dag_id="etl", run_id="r1", task_id="load", at=at(10))
KEY_ERROR = replace(SEEN, error="KeyError: 'id'", error_type="KeyError", cause="exception")


class Asked(dict):
    def ask(self, subject, delay):
        assert subject[2] not in self
        return self.setdefault(subject[2], Future())


@pytest.fixture
def asked():
    return Asked()


@pytest.fixture
def rig(tmp_path, asked):
    rig = ReconcilerRig(f"sqlite:///{tmp_path / 'airflow.db'}")
    rig.restart(logs=asked)
    rig.run()
    rig.scan(0)
    return rig


def test_a_failure_and_its_run_get_the_error_from_the_log(rig, asked):
    rig.task("load", "failed", ended=10)
    rig.run(state="failed", ended=10)
    assert rig.scan(10) == rig.scan(15) == []
    asked["load"].set_result(KILLED)
    rig.scan(16)
    notified = [(event.error, event.cause, event.fingerprint) for event in rig.last.events]
    assert notified == [(KILLED.error, "killed", fingerprint(*KILLED))] * 2


def test_a_failure_that_a_hook_explains_does_not_wait_for_its_log(rig, asked):
    rig.task("load", "failed", ended=10)
    assert rig.scan(10, KEY_ERROR) == [("load", "failed")]
    assert not asked


def test_logs_that_never_come_cost_many_failures_one_wait(rig, asked, caplog):
    for number in range(50):
        rig.task(f"load_{number}", "failed", ended=10)
    assert rig.scan(10) == rig.scan(29) == []
    assert len(rig.scan(30)) == 50
    assert caplog.messages == ["Failures sent without their error, as their logs took too long: 50."]
    assert all(answer.cancelled() for answer in asked.values())
    assert {(event.cause, event.fingerprint) for event in rig.last.events} == {
        ("unknown", fingerprint(None, None, "unknown"))
    }


@pytest.mark.parametrize("restarts", [False, True])
def test_an_old_failure_is_not_lost_while_it_waits(rig, restarts):
    rig.task("load", "failed", ended=10)
    rig.run(state="failed", ended=10)
    assert rig.scan(HOUR) == []
    if restarts:
        rig.restart()
    assert rig.scan(HOUR + 20) == [("load", "failed"), (None, "failed")]


def test_a_fingerprint_outlives_the_text_that_is_switched_off(rig):
    rig.task("load", "failed", ended=10)
    rig.scan(10, Snapshot.from_json(redacted(KEY_ERROR, error_text=False).to_json()))
    [event] = rig.last.events
    assert (event.error, event.fingerprint) == ("KeyError", fingerprint("KeyError: 'id'", None, None))


def test_a_mapped_item_has_the_name_that_airflow_shows_without_its_credentials(rig):
    for index, name in enumerate(["refunds", None, "https://ann:hunter22@example.com"]):
        rig.task("copy", "failed", ended=10, map_index=index, rendered_map_index=name)
    rig.scan(10, *(replace(KEY_ERROR, task_id="copy", map_index=index) for index in range(3)))
    names = {event.map_index: event.context.map_name for event in rig.last.events}
    assert names == {0: "refunds", 1: None, 2: "https://ann:***@example.com"}


def test_a_version_since_the_last_success_is_a_change(rig):
    rig.run(0, "success", ended=-9)
    rig.task("load", "success", ended=-9, run=0)
    rig.add(tables.serialized_dag, dag_id="etl", dag_hash="b", created_at=at(-5), data={"dag": {"tasks": []}})
    rig.task("load", "failed", ended=10)
    rig.scan(10, KEY_ERROR)
    assert rig.last.events[0].context.version_changed is True


def test_a_fault_in_the_background_costs_neither_the_event_nor_its_link(rig):
    rig.write(sa.text("DROP TABLE task_outlet_asset_reference"))
    rig.task("load", "failed", ended=10)
    rig.scan(10, KEY_ERROR)
    assert rig.last.events[0].context.url.startswith("http://airflow/")


def test_many_failures_are_described_in_as_many_queries_as_one(tmp_path):
    def queries(failures):
        rig, statements = ReconcilerRig(f"sqlite:///{tmp_path}/{failures}.db"), []
        for number in range(failures):
            for run, state in ((2 * number, "success"), (2 * number + 1, "failed")):
                rig.run(run, state, ended=10, dag_id=f"dag_{number}")
                rig.task("load", state, ended=10, run=run, dag_id=f"dag_{number}")
        sa.event.listen(sa.engine.Engine, "before_execute", listen := lambda *call: statements.append(call))
        rig.scan(20)
        sa.event.remove(sa.engine.Engine, "before_execute", listen)
        assert sum(event.context.recent == ("success",) for event in rig.last.events) == 2 * failures
        return len(statements)

    assert queries(30) == queries(1)


@pytest.mark.parametrize("code", ["import time; time.sleep(60)", "raise SystemExit(1)", "print('noise')"])
def test_a_reader_that_hangs_or_breaks_answers_nothing(code):
    logs = Logs([sys.executable, "-c", code], timeout=0.3, idle=0)
    answers = [logs.ask(("etl", "r1", "load", -1, attempt), 0) for attempt in (1, 2)]
    assert [answer.result(timeout=30) for answer in answers] == [None, None]


def record(source, text):
    return f"[2026-03-01T10:00:00.000+0000] {{{source}.py:1}} INFO - {text}\n"


def traceback(last):
    return f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    f()\n{last}'


CHAINED = (
    f"{traceback('OSError')}\n\nThe above exception was the direct cause of the following exception:\n\n"
)
FAILED = "Task failed with exception\n"


@pytest.mark.parametrize(
    ("log", "ending"),
    [
        (
            record("taskinstance", FAILED + CHAINED + traceback("a.b.LoadError: no\nrows"))
            + record("guard", "A callback failed\n" + traceback("ValueError"))
            + record("local_task_job_runner", "Task exited with return code 1"),
            Raised("LoadError", "no\nrows"),
        ),
        (record("taskinstance", FAILED + traceback("MemoryError")), Raised("MemoryError", "")),
        (record("local_task_job_runner", "Task exited with return code -9. For more"), Exited(-9)),
        (record("local_task_job_runner", "Task exited with return code 100 (task deferral)"), None),
        (record("logging_mixin", "Task exited with return code -9"), None),
        (record("logging_mixin", FAILED + traceback("ValueError: caught and printed")), None),
    ],
)
def test_only_airflow_2s_own_lines_say_how_a_try_ended(log, ending):
    assert of_text(log) == ending


def test_only_airflow_3s_own_records_say_how_a_try_ended():
    causes = [{"exc_type": "LoadError", "exc_value": "no rows"}, {"exc_type": "OSError", "exc_value": ""}]
    failed = {"logger": "task", "event": FAILED.strip(), "error_detail": causes}
    killed = {"logger": "task", "event": "Process terminated by signal.", "signal": -9}
    assert of_records([failed, killed]) == Raised("LoadError", "no rows")
    assert of_records([failed | {"event": "error calling listener"}, killed]) == Exited(-9)
    assert of_records([killed | {"logger": "task.stdout"}]) is None


def test_what_a_task_prints_on_airflow_3_0_is_not_airflows_own():
    killed = {"logger": "task", "event": "Process terminated by signal", "signal": -9}
    printed = ("*** Received SIGSEGV ***", "Process terminated by signal 15")
    assert of_records([*({"logger": "task", "chan": "stderr", "event": e} for e in printed), killed]) == (
        Exited(-9)
    )


def test_a_negative_argument_of_exit_is_no_signal():
    assert of_records([{"logger": "task", "event": "Task exited", "exit_code": -9}]) == Exited(247)


STARTED = record("taskinstance", "Starting attempt 1 of 1")
OOM = record("local_task_job_runner", "Task exited with return code -9")


@pytest.mark.parametrize(
    "quoted",
    [
        record("taskinstance", FAILED + traceback("KeyError: 'id'")),
        record("taskinstance", "Received SIGTERM. Terminating subprocesses."),
        record("local_task_job_runner", "Task exited with return code -11"),
    ],
    ids=["exception", "sigterm", "sigsegv"],
)
def test_another_log_that_a_task_prints_on_airflow_2_is_not_its_own(quoted):
    earlier = (STARTED + quoted).replace("T10:", "T09:")
    printing = record("logging_mixin", "That task's log:")
    assert of_text(STARTED + printing + earlier + OOM) == Exited(-9)
    assert of_text(earlier + STARTED + printing + OOM) == Exited(-9)  # as Airflow sorts a file's lines


@pytest.mark.parametrize(
    "again", [STARTED, record("taskinstance", "Resuming after deferral")], ids=["poke", "event"]
)
def test_only_the_last_process_of_a_try_ended_it(again):
    assert of_text(
        STARTED + record("local_task_job_runner", "Task exited with return code 0") + again + OOM
    ) == (Exited(-9))
