"""A condition is a problem that lasts and that Airflow reports no failure for, such as a late run.

Each kind in `kinds` finds violations in Airflow's `facts`. `occurrences` turns them into the events that open
and resolve alerts. Nothing here does I/O, so the engine and a backtest run the same code.
"""
