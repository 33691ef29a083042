"""Airflow's listener hooks, which send a snapshot of each failure's error."""
