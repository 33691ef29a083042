"""This package defines what tasks report to Windsock, the client that posts it, and the inbox for it."""
