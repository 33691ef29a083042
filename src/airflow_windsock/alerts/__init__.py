"""Rules, windows and what people are told. Values and a clock in, decisions out; no I/O, no Airflow."""
