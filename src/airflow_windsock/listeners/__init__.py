"""This package holds Airflow's listener hooks, which send Windsock a snapshot of each failure's error."""
