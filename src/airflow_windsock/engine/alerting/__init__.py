"""This package is the engine's step that turns stored events into alerts and outgoing messages."""
