"""The engine is the background process that collects events, decides on alerts and delivers messages."""
