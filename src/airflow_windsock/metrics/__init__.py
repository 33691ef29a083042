"""This package renders Prometheus metrics from the store, so every replica serves the same numbers."""
