"""An airflow DAG that does not import."""


def connect():
    raise ConnectionError("no answer from postgres://etl:hunter2@warehouse/sales\nTry again.")


connect()
