import json

import pytest

from airflow_windsock.authoring.errors import WindsockUnavailableError
from airflow_windsock.listeners.findings import Finding
from airflow_windsock.store import tables
from tests.support.airflow import AIRFLOW_3
from tests.support.http import DROP, LOSE_REPLY, PASS
from tests.support.timeline import failed
from tests.support.waiting import wait_for

SILENCE = "SilenceOperator(task_id='s', match={'dag_id': 'etl'}, duration='1h').execute(context(%r))"
LIFT = "ExpireSilenceOperator(task_id='l', silence_id=%r).execute(context())"
IN_FORCE = "sorted(each['id'] for each in WindsockHook().list_silences())"


@pytest.fixture
def findings(worker, rig):
    worker("from airflow_windsock.authoring import checks\nchecks.PAUSES = (0, 0)\nNone")
    return lambda: [Finding.from_json(row.body) for row in rig.rows(tables.snapshots)]


def test_a_finding_has_its_tasks_labels_and_no_secret(worker, findings):
    code = """
WindsockHook().get_conn()
raise_alert("rows", "Cannot log in with a-secret-word\\0" + "x" * 9000, notify="other", context=context())
"""
    assert worker(code, password="a-secret-word") is True

    [finding] = findings()
    assert finding.message.startswith("Cannot log in with ***\N{REPLACEMENT CHARACTER}x")
    assert (finding.owners, finding.tags, finding.notify) == (("ana", "bo"), ("prod",), ("other",))
    assert finding.url.startswith("https://airflow.example.com/dags/etl/")


def test_with_error_text_off_no_message_is_stored(worker, findings, installation):
    installation.file.path.write_text(installation.file.path.read_text() + "error_text: false\n")
    wait_for(lambda: not installation.config().error_text, "the edit to take effect")
    worker("raise_alert('rows', 'ada@example.com', context=context())")

    assert [finding.message for finding in findings()] == [None]


def test_a_report_whose_answer_is_lost_is_sent_again_as_the_same(worker, server, findings):
    server.fail_next(LOSE_REPLY)

    assert worker("raise_alert('rows', context=context())") is True
    first, second = findings()
    assert first.event().identity == second.event().identity


def test_an_outage_fails_no_task_and_airflow_2_writes_to_the_store(worker, server, findings):
    server.fail_next(DROP, DROP, DROP)

    assert (worker("clear_alert('rows', context=context())"), len(findings())) == (
        (False, 0) if AIRFLOW_3 else (True, 1)
    )


def test_outside_a_task_nothing_is_raised(worker, findings):
    assert (worker("raise_alert('rows')"), findings()) == (False, [])


@pytest.mark.parametrize("arguments", ["''", "'a\\nb'", "'a', severity='high'", "'a', severity=None"])
def test_a_slip_of_the_author_is_an_error(worker, arguments):
    with pytest.raises(ValueError, match=r"name is one line|severity is one of"):
        worker(f"raise_alert({arguments}, context=context())")


def test_the_operator_reads_a_templates_text_as_a_truth_value(worker, findings):
    for failing in (True, "True", " 3\n", ["bad"], False, "False", "0", []):
        worker(f"RaiseAlertOperator(task_id='t', check='c', failing={failing!r}).execute(context())")

    assert [finding.severity for finding in findings()] == ["warning"] * 4 + [None] * 4


@pytest.mark.parametrize("failing", [None, "None", "", "maybe"])
def test_a_missing_value_clears_nothing(worker, failing):
    with pytest.raises(ValueError, match="true or false"):
        worker(f"RaiseAlertOperator(task_id='t', check='c', failing={failing!r}).execute(context())")


def test_a_retried_setup_replaces_its_own_silence_and_the_teardown_lifts_no_other(worker, server):
    of_another_run = worker(SILENCE % "r0")
    server.fail_next(PASS, PASS, LOSE_REPLY)
    with pytest.raises(WindsockUnavailableError):
        worker(SILENCE % "r1")
    assert len(worker(IN_FORCE)) == 2

    own = worker(SILENCE % "r1")
    assert worker(IN_FORCE) == [of_another_run, own]
    for silence_id in (own, str(own), None):
        worker(LIFT % silence_id)
    assert worker(IN_FORCE) == [of_another_run]


def test_what_is_still_open_is_told_when_the_silence_is_lifted(worker, rig):
    silence_id = worker(SILENCE % "r1")
    rig.tick(1, failed(1))
    assert rig.briefs() == []

    worker(LIFT % silence_id)
    rig.tick(2)
    assert rig.briefs() == [(2, "opened")]


def test_a_duration_can_be_a_timedelta(worker, rig):
    worker("import datetime\n" + (SILENCE % "r1").replace("'1h'", "datetime.timedelta(days=2, seconds=1)"))

    [row] = rig.rows(tables.silences)
    assert ((row.ends_at - row.starts_at).total_seconds(), json.loads(row.globs)) == (
        172801,
        {"dag_id": ["etl"]},
    )


def test_the_teardown_is_in_the_group_of_its_setup(worker):
    code = f"""
from {"airflow.sdk" if AIRFLOW_3 else "airflow.utils.task_group"} import TaskGroup
with DAG("d", schedule=None) as dag, TaskGroup("g"):
    with SilenceOperator(task_id="s", match={{"dag_id": "etl"}}, duration="1h").with_teardown():
        RaiseAlertOperator(task_id="work", check="c")
{{each.task_id: (each.is_setup, each.is_teardown, each.upstream_task_ids) for each in dag.tasks}}
"""
    assert worker(code) == {
        "g.s": (True, False, set()),
        "g.work": (False, False, {"g.s"}),
        "g.s_lift": (False, True, {"g.s", "g.work"}),
    }
