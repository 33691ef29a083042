"""This package holds every query on Airflow's metadata database. All of them only read."""
