"""The one place that tells Airflow 2 from Airflow 3."""
