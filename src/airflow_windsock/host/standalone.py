"""Configures the demo's throwaway Airflow, for one person: on SQLite, on loopback, with no login."""

import secrets
from pathlib import Path

from airflow_windsock.host.version import is_airflow_3


def configure(home: Path, port: int) -> dict[str, str]:
    """Prepare the empty folder `home`, and return the environment variables for an Airflow there."""
    url = f"http://127.0.0.1:{port}"
    variables = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__PARALLELISM": "2",
    }
    if is_airflow_3():
        return variables | {
            "AIRFLOW__API__BASE_URL": url,
            "AIRFLOW__API__SECRET_KEY": secrets.token_urlsafe(64),
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_urlsafe(64),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
        }
    (home / "webserver_config.py").write_text('AUTH_ROLE_PUBLIC = "Admin"\n')
    return variables | {
        "AIRFLOW__WEBSERVER__BASE_URL": url,
        "AIRFLOW__WEBSERVER__WARN_DEPLOYMENT_EXPOSURE": "False",
    }


def web_server(port: int) -> list[str]:
    """Return the arguments of `airflow` that serve its pages."""
    address = ["-H", "127.0.0.1", "--port", str(port), "--workers", "1"]
    return ["api-server" if is_airflow_3() else "webserver", *address]


def schedulers() -> list[list[str]]:
    """Return the arguments of `airflow` for each component that parses and runs DAGs."""
    scheduler = ["scheduler", "--skip-serve-logs"]  # the log server would listen on every interface
    return [scheduler, ["dag-processor"]] if is_airflow_3() else [scheduler]
