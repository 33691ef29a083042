-- Up to Airflow 3.3, an earlier try moves to a table of its own, as it was while it ran, and is called failed.
INSERT INTO task_instance_history (
  task_instance_id, dag_id, run_id, task_id, operator, pool, queue, pool_slots, max_tries, dag_version_id,
  try_number, state, scheduled_dttm, queued_dttm, start_date, end_date, duration, updated_at
)
SELECT try_id::uuid, dag_id, run_id, task_id, operator, pool, queue, 1, 1, md5(dag_id)::uuid,
  number, 'failed', queued, queued, started, ended, extract(epoch FROM ended - started), started
FROM tries WHERE is_archived ORDER BY ended;

INSERT INTO log (dttm, event, extra, dag_id, run_id, task_id, map_index, try_number, logical_date, owner)
SELECT at, event, extra, dag_id, run_id, task_id, -1, number, due_at, team FROM log_entries ORDER BY at;
