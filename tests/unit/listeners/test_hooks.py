"""What hooks and callbacks make of their arguments. tests/e2e shows that Airflow passes these."""

import pickle
import subprocess
from types import SimpleNamespace

import pytest

from airflow_windsock.authoring import notify
from airflow_windsock.host import masking
from airflow_windsock.ingest.snapshot import MAX_BODY, MAX_ERROR, MAX_OUTPUT, Snapshot
from airflow_windsock.listeners import hooks, sender

TRY = SimpleNamespace(dag_id="etl", run_id="r1", task_id="load", map_index=None, try_number=2)
RUN = SimpleNamespace(dag_id="etl", run_id="r1", clear_number=1)
SECRET = "fake-pass-4711"


@pytest.fixture(autouse=True)
def sent(monkeypatch):
    """Each snapshot as the server would read it, and whether the caller waited."""
    sent = []

    def send_snapshot(snapshot, wait):
        sent.append((Snapshot.from_json(snapshot.to_json()), wait))

    monkeypatch.setattr(sender, "send_snapshot", send_snapshot)
    monkeypatch.setattr(masking, "mask", lambda text, _: text.replace(SECRET, "***"))
    return sent


@pytest.fixture
def snapshot_of(sent):
    def snapshot_of(error):
        hooks.on_task_instance_failed(TRY, error)
        return sent.pop()[0]

    return snapshot_of


def raises(*_, **__):
    raise RuntimeError("a bug")


def test_an_exception_is_sent_with_its_type_and_waited_for(sent):
    hooks.on_task_instance_failed(TRY, KeyError("id"))
    [(snapshot, waited)] = sent
    assert (snapshot.task_id, snapshot.map_index, snapshot.attempt) == ("load", -1, 2)
    assert (snapshot.error, snapshot.error_type, snapshot.cause) == (
        "KeyError: 'id'",
        "KeyError",
        "exception",
    )
    assert waited


def test_the_scheduler_and_the_api_server_never_wait(sent):
    hooks.on_task_instance_failed(TRY, "TaskInstance's state was manually set to `failed`.")
    hooks.on_dag_run_failed(RUN, "task_failure")
    assert [waited for _, waited in sent] == [False, False]


@pytest.mark.parametrize(
    ("error", "text"),
    [
        (ValueError(), "ValueError"),
        (ValueError("a\x00b\udc80"), "ValueError: a\ufffdb\ufffd"),
        (ValueError(f"login with {SECRET} refused\n"), "ValueError: login with *** refused"),
        (type("MuteError", (Exception,), {"__str__": raises})(), "MuteError"),
        ("Executor reported state failed. Extra info: OOMKilled", "OOMKilled"),
        ("Executor reported state failed.", None),
        (None, None),
    ],
    ids=["empty", "unstorable", "secret", "unprintable", "executor's account", "remark", "none"],
)
def test_the_error_is_made_storable(snapshot_of, error, text):
    assert snapshot_of(error).error == text


def test_a_long_error_keeps_both_ends_and_no_part_of_a_secret(snapshot_of):
    text = snapshot_of(ValueError("first " + SECRET * 5000 + " last")).error
    assert len(text) <= MAX_ERROR
    head, note, tail = text.splitlines()
    assert (head.rstrip("*"), tail.lstrip("*")) == ("ValueError: first ", " last")
    assert note == "[… 11,073 characters left out …]"


def test_text_that_cannot_be_masked_is_left_out(snapshot_of, monkeypatch):
    monkeypatch.setattr(masking, "mask", raises)
    assert snapshot_of(ValueError(SECRET)).error == "ValueError"


def test_a_subclass_has_its_parents_cause(snapshot_of):
    timeout = type("AirflowTaskTimeout", (BaseException,), {})
    assert snapshot_of(type("SlowQuery", (timeout,), {})()).cause == "timeout"


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("task_failure", None),
        ("timed_out", "timeout"),
        ("", "timeout"),
        ("Dag Run's state was manually set to `failed`.", "manual"),
    ],
)
def test_a_failed_run_has_the_cause_that_airflow_gives(sent, reason, cause):
    hooks.on_dag_run_failed(RUN, reason)
    [(snapshot, _)] = sent
    assert (snapshot.kind, snapshot.attempt, snapshot.cause) == ("dag", 2, cause)


def test_a_fault_is_logged_and_never_raised(monkeypatch, caplog):
    monkeypatch.setattr(sender, "send_snapshot", raises)
    hooks.on_task_instance_failed(TRY, KeyError("id"))
    hooks.on_dag_run_failed(RUN, "task_failure")
    notify()({"ti": TRY})
    assert len(caplog.records) == 3


@pytest.mark.parametrize(
    ("callback", "receivers"),
    [
        (notify, ()),
        (notify(), ()),
        (notify("data-team", "on-call", "data-team"), ("data-team", "on-call")),
        (notify(["data-team", "on-call"]), ("data-team", "on-call")),
    ],
)
def test_a_callback_carries_the_error_and_its_receivers(sent, callback, receivers):
    pickle.loads(pickle.dumps(callback))({"ti": TRY, "exception": KeyError("id")})
    [(snapshot, waited)] = sent
    assert (snapshot.kind, snapshot.error, snapshot.notify) == ("task", "KeyError: 'id'", receivers)
    assert waited


def test_a_dags_callback_reports_the_run_and_not_the_task_in_its_context(sent):
    notify("on-call")({"dag": RUN, "run_id": "r1", "dag_run": RUN, "ti": TRY, "reason": "task_failure"})
    [(snapshot, _)] = sent
    assert (snapshot.kind, snapshot.task_id, snapshot.attempt) == ("dag", None, 2)


@pytest.mark.parametrize("receiver", [None, "", 7])
def test_a_receiver_that_is_no_name_is_refused_as_the_dag_is_parsed(receiver):
    with pytest.raises(ValueError, match=r"notify\(\) takes the names"):
        notify(receiver)


def caught(error, *causes):
    """The error as it is raised here, from the first cause, which is from the second, and so on."""
    for outer, inner in zip((error, *causes), causes, strict=False):
        outer.__cause__ = inner
    with pytest.raises(type(error)) as raised:
        raise error
    return raised.value


def test_the_causes_the_last_line_and_the_output_are_sent_masked(snapshot_of):
    output = "a line\n" * 9000 + f"login with {SECRET} refused"
    command = subprocess.CalledProcessError(2, ["sync", SECRET], output)
    snapshot = snapshot_of(caught(RuntimeError("no sync"), command))
    assert snapshot.causes == (
        "CalledProcessError: Command '['sync', '***']' returned non-zero exit status 2.",
    )
    assert snapshot.location.startswith(f"{__file__}:")
    assert snapshot.location.endswith(" in caught")
    assert snapshot.output.startswith("a line\n")
    assert snapshot.output.endswith("login with *** refused")
    assert len(snapshot.output) <= MAX_OUTPUT


def test_a_cause_in_the_middle_of_a_long_error_outlives_the_cut(snapshot_of):
    frames = "\n\tat org.apache.spark.Task.run(Task.scala:1)" * 200
    snapshot = snapshot_of(
        RuntimeError(f"job failed{frames}\nCaused by: java.io.IOException: {SECRET}{frames}")
    )
    assert "Task.scala" in snapshot.error
    assert "Caused by" not in snapshot.error
    assert snapshot.concise_error == "RuntimeError: job failed\nCaused by: java.io.IOException: ***"


def test_a_snapshot_that_would_be_refused_keeps_its_error_and_root_cause(snapshot_of):
    wide = [ValueError("😀" * 9000) for _ in range(7)]
    snapshot = snapshot_of(caught(*wide, KeyError("id")))
    assert len(snapshot.to_json()) <= MAX_BODY
    assert snapshot.error.startswith("ValueError: 😀")
    assert snapshot.causes == ("KeyError: 'id'",)
