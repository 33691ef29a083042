"""Windsock's own tables. Each module holds the queries for one of them, and takes an open connection."""
