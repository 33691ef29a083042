"""Evaluates rules on events, opens and closes alerts, and decides who is notified. It does no I/O."""
