-- Notes each DAG's next run, as the scheduler does.
UPDATE dag
SET (next_dagrun, next_dagrun_create_after, next_dagrun_data_interval_start, next_dagrun_data_interval_end)
  = (next.at, next.at, next.at, next.at)
FROM (
  SELECT dag_id, max(due_at) + (max(due_at) - min(due_at)) / (count(*) - 1) AS at FROM runs GROUP BY dag_id
) next
WHERE next.dag_id = dag.dag_id;
