"""Monitoring and alerting for Apache Airflow."""
