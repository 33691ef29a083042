"""Decides which receiver is notified of which alert, and when."""
