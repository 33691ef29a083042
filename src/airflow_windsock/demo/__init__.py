"""This package holds what `windsock demo` runs: a throwaway Airflow, example DAGs and a configuration."""
