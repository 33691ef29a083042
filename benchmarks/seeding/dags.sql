-- Copies the model's rows for each row of `dags`, and then removes the model.

CREATE FUNCTION pg_temp.cast_as(model anyelement, own dags, changes jsonb) RETURNS anyelement LANGUAGE sql AS $$
  SELECT jsonb_populate_record(model, replace(replace(replace(replace(to_jsonb(model)::text,
    'MODEL_DAG', own.dag_id), 'model.py', own.dag_id || '.py'), 'MODEL_TEAM', own.team), '1 2 3 4 *', own.cron
  )::jsonb || changes)
$$;

INSERT INTO dag
SELECT made.* FROM dag, dags,
  pg_temp.cast_as(dag, dags, jsonb_build_object('last_parsed_time', %(now)s, 'timetable_description', '')) made;

INSERT INTO dag_tag (dag_id, name) SELECT dag_id, jsonb_array_elements_text(tags) FROM dags;

-- A DAG's version, its code and its serialized form all have the hash of its name for an id.
CREATE TEMPORARY VIEW versions AS
SELECT dags AS own, jsonb_build_object(
  'id', md5(dag_id), 'dag_version_id', md5(dag_id), 'dag_hash', md5(dag_id),
  'created_at', %(began_at)s, 'last_updated', %(began_at)s
) AS changes FROM dags;

INSERT INTO dag_version SELECT made.* FROM dag_version, versions, pg_temp.cast_as(dag_version, own, changes) made;
INSERT INTO dag_code SELECT made.* FROM dag_code, versions, pg_temp.cast_as(dag_code, own, changes) made;
INSERT INTO serialized_dag
SELECT made.* FROM serialized_dag, versions, pg_temp.cast_as(serialized_dag, own, changes) made;
UPDATE serialized_dag SET data = jsonb_set(data, '{dag,tags}', tags) FROM dags WHERE dags.dag_id = serialized_dag.dag_id;

DELETE FROM serialized_dag WHERE dag_id = 'MODEL_DAG';
DELETE FROM dag_code WHERE dag_id = 'MODEL_DAG';
DELETE FROM dag_version WHERE dag_id = 'MODEL_DAG';
DELETE FROM dag WHERE dag_id = 'MODEL_DAG';

UPDATE log_template SET created_at = %(began_at)s;

INSERT INTO slot_pool (pool, slots, include_deferred)
SELECT unnest(ARRAY['sensors', 'apis', 'warehouse', 'spark']), 64, false;

INSERT INTO job (job_type, state, start_date, latest_heartbeat, hostname)
SELECT unnest(ARRAY['SchedulerJob', 'DagProcessorJob', 'TriggererJob']), 'running', %(began_at)s, %(now)s, 'airflow';
