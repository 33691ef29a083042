"""Serves a DAG's page."""

from fastapi import APIRouter, Response

from airflow_windsock.views.dag import get_dag
from airflow_windsock.views.periods import ViewPeriod
from airflow_windsock.web.pages.errors import PageRoute
from airflow_windsock.web.pages.page_request import CurrentPage, QueryName

routes = APIRouter(route_class=PageRoute)


@routes.get("/dags/{dag_id}")
async def show_dag(
    page: CurrentPage, dag_id: QueryName, task_id: QueryName = "", period: ViewPeriod = "7d"
) -> Response:
    dag = await page.call(get_dag, dag_id, task_id=task_id or None, period=period)
    return await page.render("dag.html", dag=dag)
