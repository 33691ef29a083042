"""When a task's log is read, how long its failure waits, and what is taken from it."""

import sys
from concurrent.futures import Future
from dataclasses import replace

import pytest

from airflow_windsock.host.log_parsing import Died, Exited, Raised
from airflow_windsock.ingest.snapshot import Snapshot
from airflow_windsock.model.fingerprints import fingerprint
from airflow_windsock.reconciler.task_logs.client import Logs
from airflow_windsock.reconciler.task_logs.explanation import explained
from airflow_windsock.reconciler.task_logs.pending import MOST_LOGS, MOST_LOGS_OF_A_TASK
from airflow_windsock.reconciler.task_logs.protocol import LogAnswer, LogRequest
from tests.support.reconciler_rig import HOUR, ReconcilerRig, at
from tests.support.timeline import failed

KILLED = "killed by SIGKILL; no exception was captured"
EXIT_1 = Raised("AirflowException", "Bash command failed. The command returned a non-zero exit code 1.")
SEEN = Snapshot(kind="task", dag_id="etl", run_id="r1", task_id="load", at=at(10), cause="exception")
KEY_ERROR = replace(SEEN, error="KeyError: 'id'", error_type="KeyError")
BASH = replace(SEEN, error=f"{EXIT_1.type}: {EXIT_1.message}", error_type=EXIT_1.type)


class Asked(list):
    def ask(self, request):
        self.append((request, Future()))
        return self[-1][1]

    def answer(self, ending=None, *lines, exists=False):
        """Answers all that is open, as the worker would."""
        for request, answer in self:
            if not answer.done():
                event = ending and explained(request.event, ending, lines, [])
                answer.set_result(LogAnswer(event, exists or bool(ending)))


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


def released_at(rig, asked, start, **answer):
    """The second at which a failure is released, if its log never shows how it ended."""
    for second in range(start, start + 60):
        if rig.scan(second):
            return second
        asked.answer(**answer)
    return None


def test_a_failure_and_its_run_get_the_error_from_the_log(rig, asked):
    rig.task("load", "failed", ended=10)
    rig.run(state="failed", ended=10)
    assert rig.scan(10) == rig.scan(15) == []
    asked.answer(Exited(-9))
    rig.scan(16)
    notified = [(event.error, event.cause, event.legacy_fingerprint) for event in rig.last.events]
    assert notified == [(KILLED, "killed", fingerprint(KILLED, "Killed", "killed"))] * 2
    assert rig.scan(17) == list(rig.last.amended) == []


@pytest.mark.parametrize("snapshot", [KEY_ERROR, replace(BASH, output="disk full")])
def test_a_failure_that_a_hook_explains_does_not_wait_for_its_log(rig, asked, snapshot):
    rig.task("load", "failed", ended=10)
    assert rig.scan(10, snapshot) == [("load", "failed")]
    assert not asked


@pytest.mark.parametrize("snapshot", [KEY_ERROR, replace(BASH, output="disk full")])
def test_a_snapshot_ends_the_wait(rig, asked, snapshot):
    rig.task("load", "failed", ended=10)
    assert rig.scan(10) == []
    assert rig.scan(11, snapshot) == [("load", "failed")]
    assert [answer.cancelled() for _, answer in asked] == [True]


def test_a_log_delays_no_other_task_of_the_run(rig, asked):
    rig.task("load", "failed", ended=10)
    rig.task("clean", "failed", ended=11)
    rig.run(state="failed", ended=11)
    assert rig.scan(15, BASH, replace(KEY_ERROR, task_id="clean")) == [("clean", "failed")]
    asked.answer(EXIT_1, "Running command: ['load.sh']", "error: disk full")
    assert rig.scan(16, BASH) == [("load", "failed"), (None, "failed")]
    assert {event.reason for event in rig.last.events} == {"command exited with code 1: error: disk full"}


def test_without_log_lines_only_a_failure_with_no_error_is_looked_up(rig, asked):
    rig.restart(logs=asked, takes_log_lines=lambda: False)
    rig.task("load", "failed", ended=10)
    rig.task("train", "failed", ended=10)
    assert rig.scan(15, BASH) == [("load", "failed")]
    assert [(request.event.task_id, request.with_lines) for request, _ in asked] == [("train", False)]


def test_a_log_that_is_not_uploaded_yet_is_asked_for_again(rig, asked):
    rig.task("load", "failed", ended=10)
    for second in range(10, 25):
        assert rig.scan(second) == []
        asked.answer()
    rig.scan(25)
    asked.answer(Exited(-9))
    assert rig.scan(26) == [("load", "failed")]
    assert (rig.last.events[0].error, len(asked)) == (KILLED, 5)


def test_a_log_that_shows_no_end_is_awaited_briefly_and_asked_for_a_few_times(rig, asked):
    rig.task("load", "failed", ended=10)
    assert released_at(rig, asked, 10, exists=True) == 14
    for second in (15, 17, 25, 40, 70, 130, 300, 600):
        rig.scan(second)
        asked.answer(exists=True)
    assert len(asked) == 8


def test_where_logs_are_out_of_reach_only_the_first_failure_waits_long(rig, asked):
    rig.task("load", "failed", ended=10)
    assert released_at(rig, asked, 10) == 30
    rig.task("clean", "failed", ended=40)
    assert released_at(rig, asked, 40) == 44


def test_slow_logs_cost_many_failures_one_wait_and_amend_them_later(rig, asked, caplog):
    for number in range(30):
        rig.task(f"load_{number}", "failed", ended=10)
    assert rig.scan(10) == rig.scan(29) == []
    assert len(rig.scan(30)) == 30
    assert caplog.messages == ["Failures sent without their reason, as their logs have not come: 30."]
    asked.answer(Exited(-9))
    rig.run(state="failed", ended=50)
    rig.scan(60)
    assert [event.error for event in rig.last.amended] == [KILLED] * 30
    assert [(event.kind, event.error) for event in rig.last.events] == [("dag", KILLED)]


def test_a_storm_reads_a_bounded_number_of_logs_and_still_that_of_a_killed_task(rig, asked):
    tries = [(task_id, index) for task_id in "abc" for index in range(MOST_LOGS_OF_A_TASK + 1)]
    for task_id, index in tries:
        rig.task(task_id, "failed", ended=10, map_index=index)
    snapshots = [replace(BASH, task_id=task_id, map_index=index) for task_id, index in tries]
    assert len(rig.scan(15, *snapshots)) == len(tries) - MOST_LOGS
    rig.task("train", "failed", ended=11)
    rig.scan(16, *snapshots)
    assert len(asked) == MOST_LOGS + 1
    assert min((request for request, _ in asked), key=lambda request: request.rank).event.task_id == "train"


@pytest.mark.parametrize("restarts", [False, True])
def test_an_old_failure_is_not_lost_while_it_waits(rig, restarts):
    rig.task("load", "failed", ended=10)
    rig.run(state="failed", ended=10)
    assert rig.scan(HOUR) == []
    if restarts:
        rig.restart()
    assert rig.scan(HOUR + 20) == [("load", "failed"), (None, "failed")]


@pytest.mark.parametrize("code", ["import time; time.sleep(60)", "raise SystemExit(1)", "print('noise')"])
def test_a_reader_that_hangs_or_breaks_answers_with_its_fault(code):
    logs = Logs([sys.executable, "-c", code], timeout=0.3, idle=0)
    answers = [logs.ask(LogRequest(failed(minute), with_lines=True)) for minute in (1, 2)]
    assert all(answer.result(timeout=30).fault for answer in answers)


@pytest.mark.parametrize(
    ("ending", "error", "cause"),
    [(Died(by_signal=True), "killed by a signal", "killed"), (Died(False), "exited abnormally", "unknown")],
)
def test_no_signal_or_code_is_made_up(ending, error, cause):
    event = explained(failed(0, cause="unknown", error="Pod failed because of None"), ending, [], [])
    assert (event.error, event.cause, event.reason) == (f"{error}; no exception was captured", cause, None)


@pytest.mark.parametrize(
    ("secret", "printed"),
    [
        ("fake key+4711", ["error: refused fake%20key%2B4711"]),
        ("fake-key-4711", ["error: refused fake-\x1b[31mkey\x1b[0m-4711"]),
        ("fake-key-4711", ["error: " + "x" * 1982 + " fake-key-4711"]),
        ("fake-line-1\nfake-line-2", ["error: fake-line-1", "fake-line-2"]),
        ("other", ["error: -----BEGIN PRIVATE KEY-----", "fakeAAAA", "-----END PRIVATE KEY-----"]),
    ],
    ids=["encoded", "coloured", "at the cut", "several lines", "a key by its form"],
)
def test_secrets_in_a_log_are_masked(secret, printed):
    event = explained(failed(0, cause="unknown"), EXIT_1, printed, [secret])
    assert "***" in event.reason
    assert "fake" not in repr(event)
