from any_airflow import DAG

routes = DAG("routes", schedule=None)
