"""This package reads the YAML configuration file into a validated, immutable `Config`."""

from airflow_windsock.config.model import Config, Heartbeat, Metrics, Receiver, StoreSettings
from airflow_windsock.config.parsing import parse, read_text
from airflow_windsock.config.problems import ConfigError, Problem

__all__ = [
    "Config",
    "ConfigError",
    "Heartbeat",
    "Metrics",
    "Problem",
    "Receiver",
    "StoreSettings",
    "parse",
    "read_text",
]
