"""This package reads a task's log, where neither a hook nor Airflow's tables say why it failed."""
