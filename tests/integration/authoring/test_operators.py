import json

import pytest

from airflow_windsock.authoring.errors import WindsockError, WindsockUnavailableError
from airflow_windsock.ingest.check_results import CheckResult
from airflow_windsock.store import tables
from tests.support.airflow import AIRFLOW_3
from tests.support.http import DROP, LOSE_REPLY, PASS
from tests.support.timeline import failed
from tests.support.waiting import wait_for

SILENCE = "SilenceOperator(task_id='s', match={'dag_id': 'etl'}, duration='1h').execute(context(%r, 's'))"
LIFT = """
with DAG("etl", schedule=None):
    lift = SilenceOperator(task_id="s", match={"dag_id": "etl"}, duration="1h").with_teardown()
lift.execute(context(%r, "s_lift"))
"""
IN_FORCE = "sorted(each['id'] for each in WindsockHook().list_silences())"


@pytest.fixture
def check_results(worker, rig):
    worker("from airflow_windsock.authoring import checks\nchecks.PAUSES = (0, 0)\nNone")
    return lambda: [CheckResult.from_json(row.body) for row in rig.rows(tables.snapshots)]


def test_a_check_result_has_its_tasks_labels_and_no_secret(worker, check_results):
    code = """
WindsockHook().get_conn()
raise_alert("rows", "Cannot log in with a-secret-word\\0" + "x" * 9000, notify="other", context=context())
"""
    assert worker(code, password="a-secret-word") is True

    [check_result] = check_results()
    assert check_result.message.startswith("Cannot log in with ***\N{REPLACEMENT CHARACTER}x")
    assert (check_result.owners, check_result.tags, check_result.notify) == (
        ("ana", "bo"),
        ("prod",),
        ("other",),
    )
    assert check_result.url.startswith("https://airflow.example.com/dags/etl/")


def test_with_error_text_off_no_message_is_stored(worker, check_results, installation):
    installation.file.path.write_text(installation.file.path.read_text() + "error_text: false\n")
    wait_for(lambda: not installation.config().error_text, "the edit to take effect")
    worker("raise_alert('rows', 'ada@example.com', context=context())")

    assert [check_result.message for check_result in check_results()] == [None]


def test_a_report_whose_answer_is_lost_is_sent_again_as_the_same(worker, server, check_results):
    server.fail_next(LOSE_REPLY)

    assert worker("raise_alert('rows', context=context())") is True
    first, second = check_results()
    assert first.event().identity == second.event().identity


def test_an_outage_fails_no_task_and_airflow_2_writes_to_the_store(worker, server, check_results):
    server.fail_next(DROP, DROP, DROP)

    assert (worker("clear_alert('rows', context=context())"), len(check_results())) == (
        (False, 0) if AIRFLOW_3 else (True, 1)
    )


def test_outside_a_task_nothing_is_raised(worker, check_results):
    assert (worker("raise_alert('rows')"), check_results()) == (False, [])


@pytest.mark.parametrize(
    ("arguments", "check", "mistake"),
    [
        ("'', 'Bad.'", "load", "name is one line"),
        ("'a\\nb', 'Bad.'", "load", "name is one line"),
        ("'a', 'Bad.', severity='high'", "a", "severity is one of"),
        ("'a', 'Bad.', notify=5", "a", "notify takes"),
        ("'a', 'Bad.', notify=[['x']]", "a", "notify takes"),
    ],
)
def test_a_mistake_of_the_author_fails_no_task_and_is_named_in_the_alert(
    worker, check_results, arguments, check, mistake
):
    assert worker(f"raise_alert({arguments}, context=context())") is True

    [check_result] = check_results()
    assert (check_result.check, check_result.severity, check_result.notify) == (check, "warning", ())
    assert check_result.message.startswith("Bad.\n")
    assert mistake in check_result.message


def test_the_operator_reads_a_templates_text_as_a_truth_value(worker, check_results):
    bad = (True, "True", "true", " 3\n", "0.5", ["bad"], "['bad']")
    good = (False, "False", "FALSE", "0", "0.0", [], "[]")
    for failing in (*bad, *good):
        worker(f"RaiseAlertOperator(task_id='t', check='c', failing={failing!r}).execute(context())")

    assert [check_result.severity for check_result in check_results()] == ["warning"] * len(bad) + [
        None
    ] * len(good)
    assert not any(check_result.message for check_result in check_results())


@pytest.mark.parametrize("failing", [None, "None", "", "maybe"])
def test_a_check_that_gave_no_answer_raises_its_alert(worker, check_results, failing):
    worker(f"RaiseAlertOperator(task_id='t', check='c', failing={failing!r}).execute(context())")

    [check_result] = check_results()
    assert check_result.severity == "warning"
    assert check_result.message.endswith(f"a list of what is wrong, not {failing!r}.")


def test_a_retried_setup_replaces_its_own_silence_and_the_teardown_lifts_no_other(worker, server):
    of_another_run = worker(SILENCE % "r0")
    server.fail_next(PASS, PASS, LOSE_REPLY)
    with pytest.raises(WindsockUnavailableError):
        worker(SILENCE % "r1")
    assert len(worker(IN_FORCE)) == 2

    own = worker(SILENCE % "r1")
    assert worker(IN_FORCE) == [of_another_run, own]
    for _ in range(2):
        worker(LIFT % "r1")
        assert worker(IN_FORCE) == [of_another_run]


@pytest.mark.parametrize("arguments", ["", "match={'dag_id': 'etl'}, duration='1h'"])
def test_as_a_teardown_it_lifts_and_makes_no_second_silence(worker, arguments):
    code = f"""
with DAG("etl", schedule=None):
    setup = SilenceOperator(task_id="s", match={{"dag_id": "etl"}}, duration="1h")
    teardown = SilenceOperator(task_id="end", {arguments}).as_teardown(setups=setup)
[setup.execute(context("r1", "s")), teardown.execute(context("r1", "end"))]
"""
    assert (worker(code), worker(IN_FORCE)) == ([1, None], [])


def test_a_mapped_teardown_lifts_its_own_index_and_another_lifts_all(worker):
    silence_ids = [worker(SILENCE.replace("'s'))", f"'s', {index}))") % "r1") for index in (0, 1, 10)]

    worker(LIFT.replace('"s_lift"', '"s_lift", 1') % "r1")
    assert worker(IN_FORCE) == [silence_ids[0], silence_ids[2]]
    worker(LIFT % "r1")
    assert worker(IN_FORCE) == []


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("SilenceOperator(task_id='s', match={'dag_id': 'etl'})", "needs match and duration"),
        ("SilenceOperator(task_id='s').execute(context())", "needs match and duration"),
        ("SilenceOperator(task_id='s', match='etl', duration='1h').execute(context())", "maps labels"),
    ],
)
def test_a_silence_without_its_arguments_says_what_it_needs(worker, code, error):
    with pytest.raises((ValueError, WindsockError), match=error):
        worker(code)


def test_what_is_still_open_is_notified_when_the_silence_ends(worker, rig):
    worker(SILENCE % "r1")
    rig.tick(1, failed(1))
    assert rig.briefs() == []

    worker(LIFT % "r1")
    rig.tick(2)
    assert rig.briefs() == [(2, "opened")]


def test_a_silence_can_start_later_and_its_teardown_cancels_it(worker):
    times = "starts_at='2026-03-03T01:00Z', until=datetime(2026, 3, 3, 2, tzinfo=timezone.utc)"
    worker("from datetime import datetime, timezone\n" + SILENCE.replace("duration='1h'", times) % "r1")

    listed = worker("[(s['upcoming'], s['starts_at'], s['ends_at']) for s in WindsockHook().list_silences()]")
    assert listed == [(True, "2026-03-03T01:00:00Z", "2026-03-03T02:00:00Z")]
    worker(LIFT % "r1")
    assert worker(IN_FORCE) == []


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
