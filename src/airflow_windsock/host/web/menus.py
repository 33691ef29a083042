"""Adds Windsock to Airflow's menus. Airflow 2, 3.0 and later versions each take another kind of entry."""

from typing import Any
from urllib.parse import urlsplit

from airflow_windsock.host import settings
from airflow_windsock.host.urls import PREFIX
from airflow_windsock.host.version import airflow_version, is_airflow_3

NAME = "Windsock"

_FRAME = """
{% extends "airflow/main.html" %}
{% block content %}
<iframe title="{{ title }}" src="{{ request.script_root }}{{ prefix }}/"
        style="display: block; width: 100%; height: calc(100vh - 170px); border: 0"></iframe>
{% endblock %}
"""


def external_views() -> list[Any]:
    if airflow_version() < (3, 1):
        return []
    root = _root()
    entry = {"name": NAME, "icon": f"{root}/static/windsock.svg"}
    return [
        entry | {"destination": "nav", "url_route": "windsock", "href": f"{root}/"},
        entry | {"destination": "dag", "url_route": "windsock-dag", "href": f"{root}/dags/{{DAG_ID}}"},
    ]


def ui_actions() -> list[Any]:
    """Return the buttons on Airflow's page of a failed task. Only Airflow 3.4 and later ask for them."""
    root = _root()
    button = {"destination": "task_instance", "action_type": "link", "applies_to": {"state": ["failed"]}}
    alert = f"{root}/dags/{{DAG_ID}}/alert?run_id={{RUN_ID}}&task_id={{TASK_ID}}&map_index={{MAP_INDEX}}"
    silence = f"{root}/silences?dag_id={{DAG_ID}}&task_id={{TASK_ID}}"
    return [
        button | {"name": "Open the alert", "icon": f"{root}/static/windsock.svg", "href": alert},
        button | {"name": "Silence", "icon": f"{root}/static/silence.svg", "href": silence},
    ]


def appbuilder_menu_items() -> list[Any]:
    # Given any such item, Airflow 3.0 starts FAB's web app, and does not start at all if that fails.
    runs_fab = (settings.option("core", "auth_manager") or "").endswith(".FabAuthManager")
    return [{"name": NAME, "href": f"{_root()}/"}] if airflow_version() == (3, 0) and runs_fab else []


def appbuilder_views() -> list[Any]:
    if is_airflow_3():
        return []
    from airflow.security.permissions import RESOURCE_DAG
    from airflow.www.auth import has_access_view
    from flask import render_template_string
    from flask_appbuilder import BaseView, expose

    class WindsockView(BaseView):  # type: ignore[misc]
        route_base = "/plugin/windsock"
        default_view = "frame"

        @expose("/")  # type: ignore[untyped-decorator]
        @has_access_view()  # type: ignore[untyped-decorator]
        def frame(self) -> Any:
            return render_template_string(_FRAME, appbuilder=self.appbuilder, title=NAME, prefix=PREFIX)

    # `name` is the menu permission that shows the entry. Only admins would be given a new one.
    return [{"name": RESOURCE_DAG, "label": NAME, "view": WindsockView()}]


def _root() -> str:
    """Return Windsock's path without a host, so that it works under any name of the server."""
    return urlsplit(settings.base_url()).path + PREFIX
