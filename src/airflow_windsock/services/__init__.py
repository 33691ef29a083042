"""The operations behind the commands, pages and API."""
