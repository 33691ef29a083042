"""Airflow's secrets masker, which knows only the secrets that this process has read."""

from importlib import import_module

from airflow_windsock.host.version import airflow_version


def mask(text: str) -> str:
    for module in _maskers():
        text = import_module(module).redact(text)
    return text


def _maskers() -> tuple[str, ...]:
    if airflow_version() >= (3, 1):
        # The task SDK and the core each keep secrets of their own.
        return "airflow.sdk.log", "airflow._shared.secrets_masker"
    if airflow_version() >= (3, 0):
        return ("airflow.sdk.execution_time.secrets_masker",)
    return ("airflow.utils.log.secrets_masker",)
