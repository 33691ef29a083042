"""Collects the state of Airflow that the Prometheus metrics show."""
