"""How a try ended, and what it printed, in the logs of Airflow 2 and 3."""

import pytest

from airflow_windsock.host import log_lines
from airflow_windsock.host.log_parsing import Died, Exited, Raised, of_records, of_text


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
            Raised("LoadError", "no\nrows", ("OSError",), "a.py:1 in f"),
        ),
        (
            record("taskinstance", FAILED + traceback("MemoryError")),
            Raised("MemoryError", "", (), "a.py:1 in f"),
        ),
        (record("local_task_job_runner", "Task exited with return code -9. For more"), Exited(-9)),
        (record("local_task_job_runner", "Task exited with return code 100 (task deferral)"), None),
        (record("logging_mixin", "Task exited with return code -9"), None),
        (record("logging_mixin", FAILED + traceback("ValueError: caught and printed")), None),
    ],
)
def test_only_airflow_2s_own_lines_say_how_a_try_ended(log, ending):
    assert of_text(log) == ending


def test_a_chain_is_read_without_its_empty_lines():
    log = record("taskinstance", FAILED + CHAINED + traceback("LoadError: no rows"))
    assert of_text(log.replace("\n\n", "\n"))[:3] == ("LoadError", "no rows", ("OSError",))


def test_only_airflow_3s_own_records_say_how_a_try_ended():
    causes = [{"exc_type": "LoadError", "exc_value": "no rows"}, {"exc_type": "OSError", "exc_value": ""}]
    failed = {"logger": "task", "event": FAILED.strip(), "error_detail": causes}
    killed = {"logger": "task", "event": "Process terminated by signal.", "signal": -9}
    assert of_records([failed, killed]) == Raised("LoadError", "no rows", ("OSError",))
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


@pytest.mark.parametrize(
    ("event", "ending"),
    [
        ("Process terminated by signal. Likely out of memory error (OOM). For more information", Exited(-9)),
        ("Process terminated by signal. For more information", Died(by_signal=True)),
        ("Process exited abnormally", Died(by_signal=False)),
    ],
)
def test_elasticsearchs_records_have_no_signal_and_no_exit_code(event, ending):
    assert of_records([{"logger": "task", "level": "error", "event": event}]) == ending


def test_the_users_last_line_and_a_groups_first_member_are_taken_on_airflow_3():
    def raised(name, *files, **more):
        frames = [{"filename": file, "lineno": 7, "name": "load"} for file in files]
        return {"exc_type": name, "exc_value": "x", "frames": frames, **more}

    members = [[raised("KeyError", "/dags/etl.py", "/lib/site-packages/a.py")], [raised("OSError")]]
    details = [raised("ExceptionGroup", "/dags/outer.py", exceptions=members)]
    found = of_records([{"logger": "task", "event": FAILED.strip(), "error_detail": details}])
    assert found == Raised("ExceptionGroup", "x", ("KeyError: x",), "/dags/etl.py:7 in load")


def test_airflow_2s_own_lines_and_a_callbacks_are_no_output():
    log = "*** Found local files:\n" + STARTED + record("process_utils", "disk full\n  on /data")
    log += record("taskinstance", FAILED + traceback("OSError")) + record("logging_mixin", "calling back")
    assert log_lines.of_text(log) == ["disk full\n  on /data", FAILED.strip()]


@pytest.mark.parametrize(("name", "late"), [("CalledProcessError", ["on /data"]), ("AirflowException", [])])
def test_airflow_3s_own_records_and_a_callbacks_are_no_output(name, late):
    def written(logger, event, **more):
        return {"timestamp": "2026-03-01T10:00:00Z", "logger": logger, "event": event, **more}

    records = [
        {"event": "::group::Log message source details"},
        written("task", "DAG bundles loaded"),
        written("task.stderr", "disk full"),
        written("task", FAILED.strip(), error_detail=[{"exc_type": name, "exc_value": "status 1"}]),
        written("task.stderr", "on /data"),
        written("task.stdout", "calling back about status 1"),
    ]
    assert log_lines.of_records(records) == ["disk full", *late, FAILED.strip()]
