"""This package serves the routes under /windsock on Airflow's API server or webserver."""
