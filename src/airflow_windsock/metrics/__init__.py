"""Prometheus metrics. They are read from the store, so every replica serves the same numbers."""
