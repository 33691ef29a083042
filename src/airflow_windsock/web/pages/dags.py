"""A DAG's page."""

from fastapi import APIRouter, Response

from airflow_windsock.views.dag import get_dag
from airflow_windsock.views.periods import Period
from airflow_windsock.web.pages.errors import PageRoute
from airflow_windsock.web.pages.page_request import Admitted, Name

routes = APIRouter(route_class=PageRoute)


@routes.get("/dags/{dag_id}")
async def show_dag(visit: Admitted, dag_id: Name, task_id: Name = "", period: Period = "7d") -> Response:
    dag = await visit.ask(get_dag, dag_id, task_id=task_id or None, period=period)
    return await visit.page("dag.html", dag=dag)
