"""The engine: holds the lease, collects events, decides, and delivers."""
