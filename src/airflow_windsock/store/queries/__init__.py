"""This package holds the read-only queries on the store, for pages, commands and the API."""
