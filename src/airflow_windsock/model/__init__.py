"""Defines the values that all packages share, such as events, DAGs and access rights."""
