"""This package polls Airflow's current state and evaluates the condition rules on it."""
