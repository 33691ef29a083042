"""What a task sends to Windsock's ingest route, and the client that sends it."""
