"""Something for every panel of the dashboard."""

from any_airflow import DAG, BashOperator, EmptyOperator

LABELS = {"team": 'say "hi"\\\n', "cost-unit": "7", "owner": "ops", "__private": "x"}

with DAG("orders", schedule=None, tags=["team:sales"], params={"labels": LABELS}):
    load = BashOperator(task_id="load", bash_command="exit {{ dag_run.conf.get('code', 0) }}", owner="ann")
    load >> EmptyOperator(task_id="publish", owner="bob")

with DAG("idle", schedule=None):
    EmptyOperator(task_id="work")
