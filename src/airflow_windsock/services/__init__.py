"""This package implements the operations behind the commands, pages and API."""
