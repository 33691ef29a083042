"""Registers the Connection type `windsock` with Airflow. Every one of its processes may import this."""

from typing import Any

HIDDEN_FIELDS = ["schema", "port", "extra"]
RELABELING = {"host": "Airflow's URL", "login": "Airflow user", "password": "Password, or token"}
PLACEHOLDERS = {"host": "Empty for this Airflow", "login": "Empty if you give a token"}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-windsock",
        "name": "Windsock",
        "description": "Monitoring and alerting for Apache Airflow.",
        "connection-types": [
            {
                "connection-type": "windsock",
                "hook-class-name": "airflow_windsock.authoring.hook.WindsockHook",
                "hook-name": "Windsock",
                # Before 3.2, Airflow asks the hook for this.
                "ui-field-behaviour": {
                    "hidden-fields": HIDDEN_FIELDS,
                    "relabeling": RELABELING,
                    "placeholders": PLACEHOLDERS,
                },
            }
        ],
    }
