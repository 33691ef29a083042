"""A DAG's page."""

from fastapi import APIRouter, Response

from airflow_windsock.views.dag import get_dag
from airflow_windsock.views.periods import ViewPeriod
from airflow_windsock.web.pages.errors import PageRoute
from airflow_windsock.web.pages.page_request import Admitted, QueryName

routes = APIRouter(route_class=PageRoute)


@routes.get("/dags/{dag_id}")
async def show_dag(
    page_request: Admitted, dag_id: QueryName, task_id: QueryName = "", period: ViewPeriod = "7d"
) -> Response:
    dag = await page_request.ask(get_dag, dag_id, task_id=task_id or None, period=period)
    return await page_request.page("dag.html", dag=dag)
