"""This package reads the error from a task's log when no hook reported it."""
