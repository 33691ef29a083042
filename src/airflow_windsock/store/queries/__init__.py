"""Read-only queries on the store, for pages, commands and the API."""
