"""Two teams' DAGs that fail, each in words of its own."""

from any_airflow import DAG, PythonOperator


def fail(message):
    raise ValueError(message)


with DAG("etl", schedule=None, default_args={"owner": "data"}):
    markup = "<img src=x onerror=\"document.title='hacked'\"> is no <b>number</b>"
    PythonOperator(task_id="load", python_callable=fail, op_args=[markup])

with DAG("payroll", schedule=None, default_args={"owner": "treasury"}, tags=["confidential"]):
    PythonOperator(task_id="pay_bonuses", python_callable=fail, op_args=["the salary is too high"])
