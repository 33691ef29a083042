"""This package adapts Windsock to the Airflow that hosts it. No other package asks for Airflow's version."""
