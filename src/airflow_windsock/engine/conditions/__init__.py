"""Reads Airflow's current state and evaluates the condition rules on it."""
