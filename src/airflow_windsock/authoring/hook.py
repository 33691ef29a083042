"""Provides the Airflow hook with which DAGs call Windsock's API."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

from airflow.exceptions import AirflowNotFoundException

from airflow_windsock import provider
from airflow_windsock.authoring.errors import WindsockError
from airflow_windsock.host.base_classes import BaseHook
from airflow_windsock.host.ingest import ingest_url, tls_context
from airflow_windsock.host.settings import base_url
from airflow_windsock.host.urls import PREFIX
from airflow_windsock.model.connections import Connection

if TYPE_CHECKING:
    from airflow_windsock.authoring.api import Api

DEFAULT_CONN_ID = "windsock_default"
PAGE = 200

Json = dict[str, Any]
Match = Mapping[str, str | Sequence[str]]


class WindsockHook(BaseHook):  # type: ignore[misc]
    """Calls Windsock's API and returns its JSON as dicts.

    Each method raises `WindsockError`, or `WindsockUnavailableError` if a retry may help.
    """

    conn_name_attr = "windsock_conn_id"
    default_conn_name = DEFAULT_CONN_ID
    conn_type = "windsock"
    hook_name = "Windsock"

    def __init__(self, windsock_conn_id: str = DEFAULT_CONN_ID, *, timeout: float = 30) -> None:
        super().__init__()
        self.windsock_conn_id = windsock_conn_id
        self.timeout = timeout
        self._api: Api | None = None

    @classmethod
    def get_ui_field_behaviour(cls) -> Json:
        return {
            "hidden_fields": provider.HIDDEN_FIELDS,
            "relabeling": provider.RELABELING,
            "placeholders": provider.PLACEHOLDERS,
        }

    def get_conn(self) -> "Api":
        from airflow_windsock.authoring.api import Api, airflow_url  # parsing a DAG needs no httpx

        if self._api is None:
            connection = self._connection()
            self._api = Api(airflow_url(connection, _own_airflow()), connection, self.timeout, tls_context())
        return self._api

    def test_connection(self) -> tuple[bool, str]:
        try:
            is_alive = self.get_health()["engine_alive"]
        except WindsockError as error:
            return False, str(error)
        return True, "Logged in." if is_alive else "Logged in, but Windsock's engine is not running."

    def get_health(self) -> Json:
        return self._call("GET", "/health")

    def get_dag(self, dag_id: str, *, task_id: str | None = None, period: str | None = None) -> Json:
        return self._call(
            "GET", f"/dags/{quote(dag_id, safe='')}", query={"task_id": task_id, "period": period}
        )

    def list_alerts(
        self, *, state: Literal["open", "closed", "all"] = "open", **filters: str | None
    ) -> list[Json]:
        """List alerts. The filters are `dag_id`, `task_id`, `owner`, `tag`, `severity` and `rule`."""
        return self._list("alerts", {"state": state, **filters})

    def get_alert(self, alert_id: int) -> Json:
        return self._call("GET", f"/alerts/{int(alert_id)}")

    def acknowledge_alert(self, alert_id: int, comment: str = "") -> Json:
        return self._call("POST", f"/alerts/{int(alert_id)}/acknowledge", body={"comment": comment})

    def close_alert(self, alert_id: int, comment: str = "") -> Json:
        return self._call("POST", f"/alerts/{int(alert_id)}/close", body={"comment": comment})

    def list_silences(self) -> list[Json]:
        """List the active and upcoming silences."""
        return self._list("silences", {})

    def add_silence(
        self,
        match: Match,
        comment: str,
        *,
        duration: timedelta | str | None = None,
        starts_at: datetime | str | None = None,
        until: datetime | str | None = None,
        until_success: bool = False,
    ) -> Json:
        if not isinstance(match, Mapping):
            raise WindsockError(f'match maps labels to globs, like {{"dag_id": "load_*"}}, not {match!r}.')
        body = {
            "match": dict(match),
            "comment": comment,
            "for": f"{duration.total_seconds():f}s" if isinstance(duration, timedelta) else duration,
            "from": _as_text(starts_at),
            "until": _as_text(until),
            "until_success": until_success,
        }
        return self._call(
            "POST", "/silences", body={key: each for key, each in body.items() if each is not None}
        )

    def expire_silence(self, silence_id: int) -> bool:
        """End a silence, and return whether it was still active."""
        try:
            self.get_conn().call("DELETE", f"/silences/{int(silence_id)}")
        except WindsockError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            self.get_health()  # raises if it was the API itself that was not found
            return False
        return True

    def _connection(self) -> Connection:
        try:
            found = self.get_connection(self.windsock_conn_id)
        except AirflowNotFoundException:
            raise WindsockError(
                f"Airflow found no Connection {self.windsock_conn_id!r}. "
                "Add one of type windsock, with the login and password of an Airflow user."
            ) from None
        return Connection.copy_of(found)

    def _call(self, method: str, path: str, **parts: Any) -> Json:
        answer: Json = self.get_conn().call(method, path, **parts)
        return answer

    def _list(self, name: str, query: Mapping[str, Any]) -> list[Json]:
        found: dict[int, Json] = {}  # an entry that is added meanwhile pushes another onto the next page
        offset = 0
        while True:
            page = self._call("GET", f"/{name}", query={**query, "limit": PAGE, "offset": offset})
            found |= {entry["id"]: entry for entry in page[name]}
            offset += PAGE
            if offset >= page["total_entries"]:
                return list(found.values())


def _as_text(time: datetime | str | None) -> str | None:
    return time.isoformat() if isinstance(time, date) else time


def _own_airflow() -> str:
    """Return Airflow's base URL as this worker reaches it, which in a cluster is seldom the browser's."""
    root, route, _ = ingest_url().rpartition(f"{PREFIX}/ingest")
    return root if route and "@" not in root else base_url()
