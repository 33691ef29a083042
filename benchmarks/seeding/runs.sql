-- Makes of `runs` and `steps` the rows that Airflow would have by `now`, in the order that it would add them.

INSERT INTO dag_run (
  id, dag_id, run_id, run_type, triggered_by, state, logical_date, run_after, data_interval_start,
  data_interval_end, created_at, queued_at, start_date, end_date, updated_at, last_scheduling_decision,
  log_template_id, created_dag_version_id, conf
)
SELECT id, dag_id, run_id, run_type, 'TIMETABLE',
  CASE WHEN ended IS NULL THEN 'running' WHEN failed IS NULL THEN 'success' ELSE 'failed' END,
  due_at, due_at, due_at, due_at, due_at, due_at, due_at, ended, coalesce(ended, %(now)s), coalesce(ended, %(now)s),
  (SELECT max(id) FROM log_template), md5(dag_id)::uuid, '{}'
FROM runs,
  LATERAL (SELECT due_at + pace * coalesce(failed + 1, (SELECT count(*) FROM steps)) + '2s' AS ends) planned,
  LATERAL (SELECT CASE WHEN ends <= %(now)s THEN ends END AS ended) so_far
ORDER BY id;

SELECT setval('dag_run_id_seq', max(id)) FROM dag_run;

-- Each step takes one `pace`. A task that is retried spends half of that on each try.
CREATE TEMPORARY VIEW planned_tries AS
SELECT runs.*, steps.*, number, queued, queued + '2s' AS starts, ends,
  number < tries AS is_retried,
  CASE WHEN number < tries THEN 'up_for_retry' WHEN step = failed THEN 'failed' ELSE 'success' END AS outcome,
  lpad(to_hex(id), 16, '0') || left(md5(dag_id || step || number), 16) AS try_id
FROM runs
  JOIN steps ON step <= coalesce(failed, step)
  CROSS JOIN LATERAL (SELECT CASE WHEN step IN (retried, failed) THEN 2 ELSE 1 END AS tries) counted
  JOIN (VALUES (1), (2)) numbers (number) ON number <= tries
  CROSS JOIN LATERAL (SELECT due_at + pace * (step + (number - 1.0) / tries) AS queued) beginning
  CROSS JOIN LATERAL (SELECT queued + pace / tries AS ends) ending;

CREATE TEMPORARY VIEW tries AS
SELECT *, CASE WHEN ends <= %(now)s THEN ends END AS ended, CASE WHEN starts <= %(now)s THEN starts END AS started,
  is_retried AND ends <= %(now)s AS is_archived
FROM planned_tries WHERE queued <= %(now)s;

INSERT INTO task_instance (
  id, dag_id, run_id, task_id, task_display_name, operator, pool, queue, pool_slots, priority_weight, max_tries,
  dag_version_id, try_number, state, scheduled_dttm, queued_dttm, start_date, end_date, duration, updated_at,
  last_heartbeat_at, hostname, unixname
)
SELECT try_id::uuid, dag_id, run_id, task_id, task_id, operator, pool, queue, 1, 10 - step, 1,
  md5(dag_id)::uuid, number, state, queued, queued, started, ended, extract(epoch FROM ended - started),
  coalesce(ended, started, queued, due_at), started, 'worker-' || mod(id, 16), 'airflow'
FROM (
  SELECT try_id, id, dag_id, run_id, due_at, step, task_id, operator, pool, queue, number, queued, started, ended,
    CASE WHEN started IS NULL THEN 'queued' WHEN ended IS NULL THEN 'running' ELSE outcome END AS state
  FROM tries WHERE NOT is_archived
  UNION ALL  -- the tasks that have not been tried
  SELECT lpad(to_hex(id), 16, '0') || left(md5(dag_id || step), 16), id, dag_id, run_id, due_at, steps.*, 0,
    NULL, NULL, stopped, CASE WHEN stopped IS NOT NULL THEN 'upstream_failed' END
  FROM runs, steps,
    LATERAL (SELECT due_at + pace * (failed + 1) + '1s' AS stops) planned,
    LATERAL (SELECT CASE WHEN stops <= %(now)s THEN stops END AS stopped) so_far
  WHERE step > failed OR due_at + pace * step > %(now)s
) tasks
ORDER BY id, step;

-- The earlier tries and these entries are added by the script for the installed Airflow's layout.
CREATE TEMPORARY VIEW log_entries AS
SELECT tries.*, at, event, CASE WHEN event = 'failed' THEN '{"host_name": "worker"}' END AS extra
FROM tries, LATERAL (VALUES (started, 'running'), (ended, outcome)) entries (at, event)
WHERE at IS NOT NULL;
