"""A backtest runs a configuration over Airflow's history, to show what it would have alerted on."""
