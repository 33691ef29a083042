"""Airflow in, events out: the hooks that take snapshots, and the reconciler that confirms them."""
