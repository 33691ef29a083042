"""The reconciler reads the outcomes of tasks and runs from Airflow's tables, and turns them into events."""
