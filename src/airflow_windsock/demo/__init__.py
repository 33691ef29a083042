"""What `windsock demo` runs: a throwaway Airflow, example DAGs and their configuration."""
