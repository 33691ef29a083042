"""This package is what DAG files import. Names load on first use, which keeps DAG parsing fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_windsock.authoring.callbacks import notify
    from airflow_windsock.authoring.checks import clear_alert, raise_alert
    from airflow_windsock.authoring.errors import WindsockError, WindsockUnavailableError
    from airflow_windsock.authoring.hook import WindsockHook
    from airflow_windsock.authoring.operators import RaiseAlertOperator, SilenceOperator
    from airflow_windsock.authoring.sensor import NoOpenAlertSensor

__all__ = [
    "NoOpenAlertSensor",
    "RaiseAlertOperator",
    "SilenceOperator",
    "WindsockError",
    "WindsockHook",
    "WindsockUnavailableError",
    "clear_alert",
    "notify",
    "raise_alert",
]

_MODULES = {
    "NoOpenAlertSensor": "sensor",
    "RaiseAlertOperator": "operators",
    "SilenceOperator": "operators",
    "WindsockError": "errors",
    "WindsockHook": "hook",
    "WindsockUnavailableError": "errors",
    "clear_alert": "checks",
    "notify": "callbacks",
    "raise_alert": "checks",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
