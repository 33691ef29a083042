-- From Airflow 3.4, an earlier try stays in `task_instance`, outside the working set, and is called failed.
INSERT INTO task_instance (
  id, dag_id, run_id, task_id, task_display_name, operator, pool, queue, pool_slots, max_tries, dag_version_id,
  try_number, state, scheduled_dttm, queued_dttm, start_date, end_date, duration, updated_at,
  working_set, archived_reason
)
SELECT try_id::uuid, dag_id, run_id, task_id, task_id, operator, pool, queue, 1, 1, md5(dag_id)::uuid,
  number, 'failed', queued, queued, started, ended, extract(epoch FROM ended - started), ended,
  NULL, 'retry'
FROM tries WHERE is_archived ORDER BY ended;

INSERT INTO log (
  dttm, event, extra, dag_id, run_id, task_id, map_index, try_number, logical_date, owner, task_instance_id
)
SELECT at, event, extra, dag_id, run_id, task_id, -1, number, due_at, team, try_id::uuid FROM log_entries ORDER BY at;
