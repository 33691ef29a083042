"""This package mounts Windsock in Airflow's web server, with Airflow's login and permissions."""
