"""Read-only queries on Airflow's metadata database."""
