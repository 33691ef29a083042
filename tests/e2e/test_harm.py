"""Whatever goes wrong with Windsock, Airflow's tasks end as they would have, and scheduling goes on."""

import shutil

import pytest
import sqlalchemy as sa

from tests.support.airflow import AIRFLOW_3, CURRENT_TRY, DAGS
from tests.support.slack import FakeSlack
from tests.support.waiting import wait_for

PASSWORD = "fake-pass-4711"
SERVERS = ("scheduler", "api-server")


@pytest.fixture(scope="module")
def slack():
    with FakeSlack() as everyone, FakeSlack() as task_owner, FakeSlack() as dag_owner:
        yield {"everyone": everyone, "task-owner": task_owner, "dag-owner": dag_owner}


@pytest.fixture(scope="module")
def store(postgres):
    """A database apart from Airflow's, so that it can fail alone."""
    return sa.create_engine(postgres.create_database(), poolclass=sa.pool.NullPool)


@pytest.fixture(scope="module")
def config(slack, store):
    return {
        "store": {"url": str(store.url)},
        "receivers": {name: {"slack": {"webhook_url": fake.webhook_url}} for name, fake in slack.items()},
        "rules": [{"name": "failures", "when": "task_failed", "notify": "everyone"}],
    }


@pytest.fixture(scope="module")
def airflow(make_airflow, config):
    settings = {"api.secret_key": None, "webserver.secret_key": None}  # use that of a fresh airflow.cfg
    env = {"AIRFLOW_CONN_CRM": f"http://robot:{PASSWORD}@crm"}
    with make_airflow(dags=["harm.py"], config=config, settings=settings, env=env) as airflow:
        (airflow.home / "plugins").mkdir()
        shutil.copy(DAGS / "stopwatch.py", airflow.home / "plugins")
        airflow.cli("config", "get-value", "core", "executor")  # writes airflow.cfg
        airflow.start(*SERVERS, "dag-processor")
        yield airflow


def engines(family):
    commands = ((member, member.as_dict(["cmdline"])["cmdline"] or []) for member in family.members())
    return [member for member, command in commands if command[1:3] == ["-m", "airflow_windsock.engine"]]


def failures(airflow, dag_id):
    return airflow.metrics().total("windsock_task_outcomes_total", dag_id=dag_id, state="failed")


def run_unharmed(airflow, run_id):
    """Run the DAG, check how each task ended, and return how long the failing one was kept."""
    assert airflow.wait_for_run("mixed", airflow.trigger("mixed", run_id)) == "failed"
    query = f"SELECT task_id, state, try_number FROM task_instance WHERE run_id = :id AND {CURRENT_TRY}"
    tasks = airflow.sql(query, id=run_id)
    assert sorted(map(tuple, tasks)) == [
        ("fails", "failed", 1),
        ("retries", "success", 2),
        ("succeeds", "success", 1),
    ]
    stamps = airflow.home / f"{run_id}.fails"
    wait_for(lambda: len(stamps.read_text().split()) >= 4, "the listener and the callback to return")
    first, _, _, last = map(float, stamps.read_text().split()[:4])
    return last - first


def logged(airflow, text):
    return sum(log.count(text) for log in airflow.logs().values())


def run_with_store_refusing(airflow, run_id):
    before = logged(airflow, "could not store a snapshot")
    run_unharmed(airflow, run_id)
    wait_for(lambda: logged(airflow, "could not store a snapshot") > before, "the store to refuse a snapshot")


def test_callbacks_beside_listeners_count_once_and_reach_their_receivers(airflow, slack):
    airflow.wait_for_run("named", airflow.trigger("named"), "failed")

    for receiver in ("everyone", "task-owner"):
        [post] = slack[receiver].wait_for_posts(1, timeout=60)
        assert "PermissionError: *** was refused" in post.text
    [post] = slack["dag-owner"].wait_for_posts(1, timeout=60)
    assert "named" in post.text
    wait_for(lambda: failures(airflow, "named") == 1, "the failure to be counted once")


def test_a_task_that_misses_the_route_is_still_notified_with_its_error(airflow, slack):
    airflow.trigger("astray", conf={"url": f"{airflow.url}/windsock/nowhere"})

    [post] = wait_for(lambda: [p for p in slack["everyone"].posts if "astray" in p.text], "the alert", 60)
    assert "LookupError: no such customer" in post.text
    # An Airflow 2 task has the database, so it stores its snapshot itself. On Airflow 3 the log is read.
    [log] = airflow.home.glob("logs/dag_id=astray/*/*/attempt=1.log")
    assert ("without its details" in log.read_text()) == AIRFLOW_3


def test_a_hanging_ingest_route_keeps_a_task_two_seconds(airflow, store):
    with store.begin() as connection:
        tables = ", ".join(name for name in sa.inspect(connection).get_table_names() if "snapshot" in name)
        connection.exec_driver_sql(f"LOCK TABLE {tables}")
        kept = run_unharmed(airflow, "hanging")
    # A wait for the listener and another for the callback would come to 3.6 s.
    assert 1.5 < kept < 3


def test_notify_as_a_success_callback_says_that_it_sent_nothing(airflow):
    run_unharmed(airflow, "misused")

    def log_of(task_id):
        return "".join(log.read_text() for log in airflow.home.glob(f"logs/*/run_id=misused/*={task_id}/*"))

    wait_for(lambda: "reports only failures" in log_of("succeeds"), "the warning in the task's log")
    assert "reports only failures" not in log_of("fails") + log_of("retries")


def test_the_store_is_down(airflow, store):
    name = store.url.database
    server = sa.create_engine(store.url.set(database="postgres"), isolation_level="AUTOCOMMIT")
    with server.connect() as admin:
        admin.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        try:
            admin.exec_driver_sql(
                f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
            )
            run_with_store_refusing(airflow, "down")
        finally:
            admin.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    server.dispose()


def test_the_stores_disk_is_full(airflow, store):
    """Mounting a small disk takes privileges, so every write gets the error that a full one gives."""
    with store.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(
            "CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'"
        )
        try:
            for table in sa.inspect(connection).get_table_names():
                connection.exec_driver_sql(
                    f"CREATE TRIGGER no_space BEFORE INSERT OR UPDATE ON {table} EXECUTE FUNCTION no_space()"
                )
            run_with_store_refusing(airflow, "full")
        finally:  # dropping the triggers could deadlock with the engine
            connection.exec_driver_sql(
                "CREATE OR REPLACE FUNCTION no_space() RETURNS trigger"
                " LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"
            )


def test_the_yaml_is_broken(airflow, config):
    airflow.write_config("rules: [")
    try:
        wait_for(lambda: logged(airflow, "windsock.yaml:1"), "the engine to read the broken file")
        run_unharmed(airflow, "broken")
    finally:
        airflow.write_config(config)


def test_a_hook_has_a_bug(airflow):
    run_unharmed(airflow, "bug")
    assert "planted bug for a dag" in airflow.logs()["scheduler"]
    assert any(
        "planted bug for a task" in log.read_text() for log in airflow.home.glob("logs/dag_id=*/**/*.log")
    )


def test_killed_engines_return_and_count_all_that_failed_meanwhile(airflow):
    for name in SERVERS:
        family = airflow.components[name]
        [killed] = wait_for(lambda f=family: engines(f), f"the engine of the {name}")
        killed.kill()
        wait_for(lambda f=family, k=killed: set(engines(f)) - {k}, f"a new engine for the {name}")

    query = f"SELECT 1 FROM task_instance WHERE dag_id = 'mixed' AND state = 'failed' AND {CURRENT_TRY}"
    failed = len(airflow.sql(query))
    wait_for(lambda: failures(airflow, "mixed") == failed, f"{failed} failures to be counted", timeout=90)


def test_scrapes_leave_no_rows_in_airflows_session_table(airflow):
    def sessions():
        return 0 if AIRFLOW_3 else len(airflow.sql("SELECT id FROM session"))

    before = sessions()
    assert not airflow.http.get("/windsock/metrics").cookies
    assert sessions() == before


@pytest.mark.parametrize(("name", "ending"), [("api-server", "terminate"), ("scheduler", "kill")])
def test_the_engine_ends_with_its_component(airflow, name, ending):
    family = airflow.components[name]
    assert len(engines(family)) == 1

    getattr(family.head, ending)()

    def ours():
        return [m for m in family.members() if "airflow_windsock" in str(m.as_dict(["cmdline"]))]

    wait_for(lambda: not ours(), "the engine and its supervisor to end", timeout=60)
