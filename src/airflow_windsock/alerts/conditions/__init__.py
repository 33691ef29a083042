"""Conditions: trouble that holds over time and raises no failure.

A check finds the trouble in Airflow's facts, and `spells` turns it into events that begin and end.
"""
