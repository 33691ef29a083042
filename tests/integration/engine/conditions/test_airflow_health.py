"""`import_error`, `dag_auto_paused`, `asset_stale` and `scheduler_down`."""

from tests.support.airflow import AIRFLOW_3
from tests.support.timeline import START, at

TRACE = """Traceback (most recent call last):
  File "/dags/route_dags.py", line 12, in <module>
    region = lookup()
  File "/lib/regions.py", line 40, in lookup
    return {}["region"]
KeyError: 'region'
"""


def test_an_import_error_is_notified_once_it_has_lasted_and_not_for_each_parse(rig_with):
    rig = rig_with({"when": "import_error", "for": "15m", "match": {"file": "*route_dags.py"}})
    column = "relative_fileloc" if AIRFLOW_3 else "fileloc"
    [(file,)] = rig.sql(f"SELECT {column} FROM dag WHERE dag_id = 'routes'")
    for minute in range(55):
        rig.delete("import_error", filename=file)
        if minute == 1 or 10 <= minute < 50:
            rig.insert("import_error", filename=file, stacktrace=TRACE, timestamp=at(minute))
        rig.poll_at(at(minute))

    assert rig.messages() == [("opened", at(25)), ("recovered", at(50))]
    assert [each.error for each in rig.beginnings()] == [
        f"{file}, which held routes, fails to import at line 12: KeyError: 'region'"
    ]


def test_airflows_own_import_error_is_masked_and_deleting_the_file_is_no_recovery(rig_with):
    rig = rig_with({"when": "import_error", "for": "0s"})
    rig.poll_at(START)
    rig.delete("import_error")
    rig.poll_at(at(1))

    (event,) = rig.beginnings()
    assert event.error.endswith(
        "unfinished.py fails to import at line 5:"
        " ConnectionError: no answer from postgres://etl:***@warehouse/sales\nTry again."
    )
    assert rig.alerts() == [("import_error", event.file, "no_longer_applies")]


def test_an_import_error_loses_the_secrets_of_connections_and_variables(rig_with):
    rig = rig_with({"when": "import_error", "for": "0s"})
    rig.sql(
        "INSERT INTO connection (conn_id, conn_type, password, extra, is_encrypted, is_extra_encrypted)"
        """ VALUES ('db', 'postgres', 'fake/pass-1', '{"tls": {"api_key": "fake-key-2"}}', false, false),"""
        " ('dev', 'postgres', 'postgres', NULL, false, false)"
    )
    rig.sql(
        "INSERT INTO variable (key, val, is_encrypted)"
        " VALUES ('crm_token', 'fake+token-3', false), ('region', 'eu-north-1', false)"
    )
    rig.delete("import_error")
    error = "OSError: postgres in eu-north-1 refused fake%2Fpass-1, fake-key-2, fake%2Btoken-3, fake/pass-4"
    rig.insert("import_error", filename="crm.py", stacktrace=error, timestamp=START)
    rig.poll_at(START)

    (event,) = rig.beginnings()
    assert event.error.endswith("OSError: postgres in eu-north-1 refused ***, ***, ***, ***")


def test_a_pause_by_airflow_is_open_until_it_is_lifted_and_one_by_hand_is_not_notified(rig_with):
    rig = rig_with({"when": "dag_auto_paused"})
    rig.poll_at(START)
    for dag_id, owner in (("crm_sync", "scheduler"), ("old_demo", "admin")):
        rig.update("dag", {"dag_id": dag_id}, is_paused=True)
        rig.insert("log", event="paused", dag_id=dag_id, owner=owner, dttm=START)
    rig.poll_at(at(1))
    rig.poll_at(at(60 * 24 * 40))
    assert rig.alerts() == [("dag_auto_paused", "crm_sync", None)]

    # Lifted and paused again in ways that Airflow does not log.
    for minute, paused in enumerate((False, True, True), 60 * 24 * 40 + 1):
        rig.update("dag", {"dag_id": "crm_sync"}, is_paused=paused)
        rig.poll_at(at(minute))

    assert rig.alerts() == [("dag_auto_paused", "crm_sync", "recovered")]


def test_an_asset_is_stale_from_its_last_update_until_its_next(rig_with):
    rig = rig_with({"when": "asset_stale", "for": "10m", "match": {"asset": "s3://lake/*"}})
    table = "asset" if AIRFLOW_3 else "dataset"
    [(id_,)] = rig.sql(f"SELECT id FROM {table} WHERE uri = 's3://lake/orders'")
    for minute in range(30):
        if minute in (0, 8, 25):
            rig.insert(f"{table}_event", **{f"{table}_id": id_}, extra={}, timestamp=at(minute))
        rig.poll_at(at(minute))

    assert rig.messages() == [("opened", at(18)), ("recovered", at(25))]
    assert [(each.asset, each.owners) for each in rig.beginnings()] == [("s3://lake/orders", ("sales",))]


def test_a_dead_scheduler_is_notified_but_not_a_restart_or_a_component_that_is_not_run(rig_with):
    rig = rig_with({"when": "scheduler_down", "for": "5m"})
    rig.insert("job", job_type="TriggererJob", state="success", latest_heartbeat=at(-60 * 24 * 90))
    rig.insert(
        "job", job_type="SchedulerJob", state="running", latest_heartbeat=at(-600)
    )  # down with Windsock
    for minute in range(30):
        if minute in (3, 4, 8, 9, 25, 28):
            rig.insert("job", job_type="SchedulerJob", state="running", latest_heartbeat=at(minute))
        if minute == 11:
            rig.restart()  # another engine takes over
        rig.poll_at(at(minute))

    assert rig.messages() == [("opened", at(14)), ("recovered", at(25))]
    assert rig.alerts() == [("scheduler_down", "scheduler", "recovered")]
